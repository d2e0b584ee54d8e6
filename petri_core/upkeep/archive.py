"""The backup folder's format, which is the same for both set-ups.

files/ab/abcdef...           every object's bytes, once, under their hash
backups/<time>/backup.json   the schema's revision, and each key's hash; written last
backups/<time>/<table>.jsonl.gz
backups/<time>/petri.toml    the settings, without addresses and secrets
"""

import gzip
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from petri_core.errors import PetriError
from petri_core.fingerprint import sha256
from petri_core.storage.bucket import FolderBucket, MissingObjectError

FORMAT = 1
INDEX = "backup.json"


class DamagedBackupError(PetriError):
    """A file of the backup folder is missing, or not as it was written."""


@dataclass(frozen=True)
class Index:
    revision: str
    bucket_id: str
    objects: dict[str, list[str]]
    """Each key's hash, and the stamp that spares the next backup from reading it."""
    tables: dict[str, str]
    """The hash of each table's file."""


class Archive:
    """An index names every object of the bucket, so they are read one at a time."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.store = FolderBucket(root)

    def names(self) -> list[str]:
        """The finished backups, oldest first."""
        return sorted(index.parent.name for index in self.root.glob(f"backups/*/{INDEX}"))

    def newest(self) -> Index | None:
        """The newest index that is whole."""
        for name in reversed(self.names()):
            with suppress(DamagedBackupError):
                return self.index(name)
        return None

    def index(self, name: str) -> Index:
        try:
            stored = json.loads(self.store.read(f"backups/{name}/{INDEX}"))
            if stored.pop("format") > FORMAT:
                raise PetriError(f"The backup {name} is from a newer petri. Upgrade petri first.")
            return Index(**stored)
        except (ValueError, KeyError, TypeError):
            raise self._damaged(f"backups/{name}/{INDEX}") from None

    def finish(self, name: str, index: Index) -> None:
        stored = json.dumps({"format": FORMAT, **vars(index)})
        self.store.write(f"backups/{name}/{INDEX}", stored.encode())

    def drop_old(self, most: int) -> None:
        """Keeps the newest whole backups, and the files that they name."""
        kept: set[str] = set()
        unwanted = self.stored_hashes()
        for name in reversed(self.names()):
            if len(kept) < most:
                with suppress(DamagedBackupError):
                    unwanted.difference_update(d for d, _ in self.index(name).objects.values())
                    kept.add(name)
        for folder in (self.root / "backups").iterdir():
            if folder.is_dir() and folder.name not in kept:  # unfinished ones too
                shutil.rmtree(folder)
        for digest in unwanted:
            self.store.delete(file_key(digest))

    def stored_hashes(self) -> set[str]:
        names = (entry.key.rpartition("/")[2] for entry in self.store.entries("files"))
        return {name for name in names if re.fullmatch("[0-9a-f]{64}", name)}

    def file(self, digest: str) -> bytes:
        try:
            data = self.store.read(file_key(digest))
        except MissingObjectError:
            raise self._damaged(file_key(digest)) from None
        if sha256(data) != digest:
            raise self._damaged(file_key(digest))
        return data

    def write_table(self, name: str, table: str, rows: Iterable[Mapping[Any, Any]]) -> str:
        """Returns the file's hash. Half a file does no harm, since no index names it."""
        path = self.root / _table_key(name, table)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            with gzip.open(file, "wt", compresslevel=1, encoding="utf-8") as lines:
                lines.writelines(json.dumps(dict(row), default=_utc_text) + "\n" for row in rows)
            file.flush()
            os.fsync(file.fileno())
        return _hash_of(path)

    def rows(self, name: str, table: str, digest: str) -> Iterator[dict[str, Any]]:
        path = self.root / _table_key(name, table)
        if not path.exists() or _hash_of(path) != digest:
            raise self._damaged(_table_key(name, table))
        with gzip.open(path) as lines:
            yield from map(json.loads, lines)

    def _damaged(self, key: str) -> DamagedBackupError:
        return DamagedBackupError(
            f"{self.root / key} is missing or damaged. Restore an earlier backup, from "
            f"{self.root / 'backups'}."
        )


def file_key(digest: str) -> str:
    return f"files/{digest[:2]}/{digest}"


def _table_key(name: str, table: str) -> str:
    return f"backups/{name}/{table}.jsonl.gz"


def _hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _utc_text(moment: datetime) -> str:
    return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
