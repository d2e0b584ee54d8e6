"""Finds the photo that a sheet's `file` cell, or an outline, means."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from petri_core.intake.keys import comparable, original
from petri_core.storage.tables import Upload

_ABSOLUTE = re.compile(r"([a-z]:)?/|[a-z0-9]+://")


class PhotoIndex:
    def __init__(self, uploads: Iterable[Upload]) -> None:
        self._by_key: dict[str, list[Upload]] = defaultdict(list)
        self._by_tail: dict[str, dict[int, Upload]] = defaultdict(dict)
        for upload in uploads:
            self._by_key[upload.key].append(upload)
            keys = {comparable(upload.key), comparable(original(upload.key))}
            for key in keys | {posixpath.splitext(key)[0] for key in keys}:
                for tail in _tails(f"/{key}"):
                    self._by_tail[tail][upload.id] = upload

    def find(self, source: str, file: str, companions: Collection[str] = ()) -> list[Upload]:
        """The photos that match most closely. `source` is the key of the file that names one."""
        found = self.beside(source, file)
        if not found and not companions and file in self._by_key:
            return self._by_key[file]
        path, folder = _path(file), posixpath.dirname(comparable(source))
        # Of a path on someone's computer, only the tail survived the upload.
        for tail in _tails(path) if _ABSOLUTE.match(path) else [posixpath.normpath(path)]:
            if not found:
                anywhere = list(self._by_tail.get(tail, {}).values())
                found = [
                    u for u in anywhere if comparable(u.key).startswith(f"{folder}/")
                ] or anywhere
        return [upload for upload in found if upload.key in companions] or found

    def beside(self, source: str, file: str) -> list[Upload]:
        """The photos at that very path from the folder of `source`."""
        key = posixpath.normpath(f"/{posixpath.dirname(comparable(source))}/{_path(file)}")
        return list(self._by_tail.get(key, {}).values())


def may_mean(file: str) -> Callable[[str], bool]:
    """A quick test of keys. It passes all that an index would find for `file`."""
    name = posixpath.basename(posixpath.normpath(_path(file)))
    return lambda key: name in comparable(key) or name in comparable(original(key))


def _path(file: str) -> str:
    return comparable(file).replace("\\", "/")


def _tails(path: str) -> Iterator[str]:
    """Longest first: the path, then what is left as each leading folder goes."""
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))
