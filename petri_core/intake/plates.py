"""Which photos show one physical plate."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import PurePosixPath

from petri_core.intake.keys import original
from petri_core.text import fold, tidy

_ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9a-f]{32}")


@dataclass(frozen=True, order=True)
class Sighting:
    seen_at: datetime
    sha256: str
    plate_id: str


@dataclass(frozen=True)
class Plates:
    of_photo: dict[str, str]
    """The plate of each photo that has an id or a join, named by the hash of its first photo."""
    reused: dict[Sighting, datetime]
    """Sightings of an id that had been out of use, and when it was last seen before."""


def id_from_name(key: str, pattern: str) -> str | None:
    """The pattern's first group, or else its whole match, in the name without its extension."""
    found = pattern and re.search(pattern, tidy(PurePosixPath(original(key)).stem))
    return (found[1] if found.groups() else found[0]) or None if found else None


def altered_copies(photos: Mapping[str, str]) -> list[tuple[str, str]]:
    """Pairs, from hashes by key. Roboflow exports one photo several times, flipped or tinted."""
    first: dict[str, str] = {}
    names = ((_ROBOFLOW.match(key), sha256) for key, sha256 in photos.items() if ".rf." in key)
    return [(first.setdefault(name[1], sha256), sha256) for name, sha256 in names if name]


def group_plates(
    first_seen: Mapping[str, datetime],
    sightings: Iterable[Sighting],
    lifetime: timedelta,
    joins: Iterable[tuple[str, str]],
) -> Plates:
    """Photos with one id are one plate, unless the id was out of use for longer than `lifetime`.

    `joins`, strongest first, then add photos that look the same. None unites two plates with ids.
    """
    runs: dict[str, list[Sighting]] = defaultdict(list)
    leader: dict[str, str] = {}
    reused = {}

    def plate(sha256: str) -> str:
        while (above := leader.setdefault(sha256, sha256)) != sha256:
            sha256 = above
        return sha256

    def unite(*pair: str) -> str:
        older, younger = sorted(map(plate, pair), key=lambda sha256: (first_seen[sha256], sha256))
        leader[younger] = older
        return older

    for sighting in sorted(sightings):
        earlier = runs[fold(sighting.plate_id)]
        if earlier and sighting.seen_at - earlier[-1].seen_at > lifetime:
            reused[sighting] = earlier[-1].seen_at
        elif earlier:
            unite(earlier[-1].sha256, sighting.sha256)
        earlier.append(sighting)
    with_ids = {plate(sighting.sha256) for run in runs.values() for sighting in run}
    for one, other in joins:
        named = len({plate(one), plate(other)} & with_ids)
        if named < 2:
            united = unite(one, other)
            with_ids |= {united} if named else set()
    return Plates({sha256: plate(sha256) for sha256 in list(leader)}, reused)
