"""The backup folder's format, which is the same for both set-ups.

files/ab/abcdef...           every object's bytes, once, under their hash
backups/<time>/backup.json   the schema's revision, and each key's hash; written last
backups/<time>/<table>.jsonl.gz
backups/<time>/petri.toml    the settings, without addresses and secrets
"""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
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
    def __init__(self, root: Path) -> None:
        self.root = root
        self.store = FolderBucket(root)

    def names(self) -> list[str]:
        """The finished backups, oldest first."""
        return sorted(index.parent.name for index in self.root.glob(f"backups/*/{INDEX}"))

    def readable(self) -> dict[str, Index]:
        """Those of them whose index is whole."""
        indexes = {}
        for name in self.names():
            with suppress(DamagedBackupError):
                indexes[name] = self.index(name)
        return indexes

    def index(self, name: str) -> Index:
        try:
            stored = json.loads(self.store.read(f"backups/{name}/{INDEX}"))
            if stored.pop("format") > FORMAT:
                raise PetriError(f"The backup {name} is from a newer petri. Upgrade petri first.")
            return Index(**stored)
        except (ValueError, KeyError, TypeError):
            raise self._damaged(f"backups/{name}/{INDEX}") from None

    def finish(self, name: str, index: Index) -> None:
        stored = json.dumps({"format": FORMAT, **asdict(index)})
        self.store.write(f"backups/{name}/{INDEX}", stored.encode())

    def stored_hashes(self) -> set[str]:
        names = (entry.key.rpartition("/")[2] for entry in self.store.entries("files"))
        return {name for name in names if re.fullmatch("[0-9a-f]{64}", name)}

    def file(self, digest: str) -> bytes:
        return self._checked(file_key(digest), digest)

    def write_table(self, name: str, table: str, rows: Iterable[Mapping[Any, Any]]) -> str:
        packer = zlib.compressobj(level=1, wbits=31)  # gzip's framing
        lines = (json.dumps(dict(row), default=_utc_text).encode() + b"\n" for row in rows)
        data = b"".join([*map(packer.compress, lines), packer.flush()])
        self.store.write(f"backups/{name}/{table}.jsonl.gz", data)
        return sha256(data)

    def rows(self, name: str, table: str, digest: str) -> Iterator[dict[str, Any]]:
        with gzip.open(
            io.BytesIO(self._checked(f"backups/{name}/{table}.jsonl.gz", digest))
        ) as lines:
            yield from map(json.loads, lines)

    def _checked(self, key: str, digest: str) -> bytes:
        try:
            data = self.store.read(key)
        except MissingObjectError:
            raise self._damaged(key) from None
        if sha256(data) != digest:
            raise self._damaged(key)
        return data

    def _damaged(self, key: str) -> DamagedBackupError:
        return DamagedBackupError(
            f"{self.root / key} is missing or damaged. Restore an earlier backup, from "
            f"{self.root / 'backups'}."
        )


def file_key(digest: str) -> str:
    return f"files/{digest[:2]}/{digest}"


def _utc_text(moment: datetime) -> str:
    return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
