"""Finds the photo that a sheet's `file` cell, or an outline, means."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from petri_core.intake.keys import comparable, original
from petri_core.storage.tables import Upload

_ABSOLUTE = re.compile(r"([a-z]:)?/|[a-z0-9]+://")


class PhotoIndex:
    def __init__(self, uploads: Iterable[Upload]) -> None:
        self._by_name: dict[str, list[tuple[str, Upload]]] = defaultdict(list)
        for upload in uploads:
            keys = {comparable(upload.key), comparable(original(upload.key))}
            for key in keys | {posixpath.splitext(key)[0] for key in keys}:
                self._by_name[posixpath.basename(key)].append((key, upload))

    def find(self, source: str, file: str, companions: Collection[str] = ()) -> list[Upload]:
        """The photos that match most closely. `source` is the key of the file that names one."""
        path = comparable(file).replace("\\", "/")
        folder = posixpath.dirname(comparable(source))
        named = self._by_name.get(posixpath.basename(path), [])
        for pattern in _readings(folder, path) if named else ():
            found = list({u.id: u for key, u in named if _fits(key, *pattern)}.values())
            if found:
                return [upload for upload in found if upload.key in companions] or found
        return []


def _readings(folder: str, path: str) -> Iterator[tuple[str, str | None]]:
    """(whole key, None) or (start, end) of the keys that `path` could mean, closest first."""
    if _ABSOLUTE.match(path):
        # A path on someone's computer: only its tail survived the upload.
        parts = path.split("/")
        tails = ["/".join(parts[start:]) for start in range(1, len(parts))]
    else:
        yield posixpath.normpath(f"{folder}/{path}"), None
        tails = [posixpath.normpath(path)]
    for tail in tails:
        yield tail, None
        yield f"{folder}/", f"/{tail}"
        yield "", f"/{tail}"


def _fits(key: str, start: str, end: str | None) -> bool:
    return key == start if end is None else key.startswith(start) and key.endswith(end)
