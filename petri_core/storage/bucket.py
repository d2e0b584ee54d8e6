"""The bucket, as a folder or behind the S3 API, with one set of operations for both."""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from petri_core.errors import PetriError

BROKEN_LINK = -1
"""The size of a link that leads nowhere."""


class Entry(NamedTuple):
    key: str
    size: int
    stamp: str
    """Changes whenever the bytes may have changed."""


class MissingObjectError(PetriError):
    def __init__(self, key: str) -> None:
        super().__init__(f"{key} is not in the bucket.")


class Bucket(Protocol):
    address: str

    def entries(self, prefix: str) -> Iterator[Entry]:
        """Every object below the folder `prefix`, at any depth."""

    def read(self, key: str) -> bytes:
        """Raises MissingObjectError when there is no such object."""

    def write(self, key: str, data: bytes) -> None:
        """A reader sees the old bytes or the new ones, never a part."""

    def delete(self, key: str) -> None:
        """Does nothing when there is no such object."""


class FolderBucket:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.address = str(root)

    def entries(self, prefix: str) -> Iterator[Entry]:
        start = len(str(self.root)) + 1
        for path in _names_below(self._path(prefix)):
            key = path[start:].replace(os.sep, "/")
            try:
                stat = os.stat(path)  # noqa: PTH116  a Path for each file would treble the time
            except OSError:
                if Path(path).is_symlink():
                    yield Entry(key, BROKEN_LINK, "")
                elif Path(path).exists():  # or else it was deleted since the folder was read
                    raise
                continue
            # Copying tools keep the modification time. None of them keeps the change time.
            yield Entry(key, stat.st_size, f"{stat.st_mtime_ns}-{stat.st_ctime_ns}")

    def read(self, key: str) -> bytes:
        try:
            return self._path(key).read_bytes()
        except FileNotFoundError:
            raise MissingObjectError(key) from None

    def write(self, key: str, data: bytes) -> None:
        path = self._path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def delete(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        if key.startswith("/") or ".." in key.split("/"):
            raise PetriError(f"{key} is not a path inside the bucket.")
        return self.root / key


def files_below(folder: Path) -> Iterator[Path]:
    """Follows links. A folder that cannot be read is an error, since it would pass for empty."""
    return map(Path, _names_below(folder))


def _names_below(folder: Path) -> Iterator[str]:
    seen = set()

    def complain(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for parent, folders, names in os.walk(folder, onerror=complain, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (f"{parent}{os.sep}{name}" for name in sorted(names))
