"""MicrobIA's `enumeration_segments.json`: each segment's picture, mask and type."""

from dataclasses import dataclass
from typing import Any

from petri_core.errors import UnreadableError
from petri_core.intake.tallies import TOO_MANY_WORDS, segment_count
from petri_core.text import bare

PICTURE, MASK = "Segment Relative Path", "Binary Segment Relative Path"


@dataclass(frozen=True)
class ListedSegment:
    place: str
    picture: str
    mask: str | None
    colonies: int | None
    """0 for an outlier. None for confluent growth, which is none of the paper's seven classes."""


def is_segment_list(file: Any) -> bool:
    return any(isinstance(entry, dict) and PICTURE in entry for entry in _entries(file))


def read_segments(file: Any) -> list[ListedSegment]:
    """From parsed JSON: a list of entries, or an object whose values are entries."""
    return [_segment(f"entry {number}", entry) for number, entry in enumerate(_entries(file), 1)]


def _entries(file: Any) -> list[Any]:
    return list(file.values()) if isinstance(file, dict) else file if isinstance(file, list) else []


def _segment(place: str, entry: Any) -> ListedSegment:
    match entry:
        case {"data": {"segment_type": {"text": str(kind)}}} if isinstance(entry.get(PICTURE), str):
            mask = entry.get(MASK) if isinstance(entry.get(MASK), str) else None
        case _:
            raise UnreadableError(f"Its {place} needs `{PICTURE}` and `data.segment_type.text`.")
    colonies = segment_count(kind)
    if colonies is None and bare(kind) not in TOO_MANY_WORDS:
        raise UnreadableError(
            f"Its {place} has the type {kind[:40]!r}. Use `1 Colony` to `6 Colonies`, `Outlier` "
            "or `Confluential`."
        )
    return ListedSegment(place, entry[PICTURE], mask or None, colonies)
