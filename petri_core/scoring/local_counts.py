"""A counter on files outside the bucket. Nothing is stored."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from petri_core.counting.overlay import overlay
from petri_core.errors import UnreadableError
from petri_core.lab import Lab
from petri_core.progress import Progress
from petri_core.promotion.asked import model_of
from petri_core.promotion.store import load_bundle
from petri_core.reports.thumbnails import to_jpeg
from petri_core.scoring.counter import PlateCounter, plate_by_plate
from petri_core.scoring.files import photos_in, read_photo, write_beside
from petri_core.storage.database import chunks

log = logging.getLogger(__name__)

BATCH = 64


def count(
    lab: Lab, paths: Sequence[Path], overlays: Path | None, version: str
) -> Iterator[dict[str, Any]]:
    """A row for each photo. One that cannot be read has a `problem` and no count."""
    files = photos_in(paths, leaving_out=overlays)
    model = model_of(lab, "count", version)
    counter = PlateCounter(load_bundle(lab, model))
    if overlays:
        overlays.mkdir(parents=True, exist_ok=True)

    def counted(path: Path) -> tuple[dict[str, Any], bytes | None]:
        row: dict[str, Any] = {"file": str(path), "count": None, "too_many": None}
        row |= {"needs_review": True, "review_reason": None}
        row |= {"model_version": model.version, "problem": None}
        try:
            found = counter.count(read_photo(path))
        except UnreadableError as error:
            return row | {"problem": str(error)}, None
        row |= {"count": found.count.colonies, "too_many": found.count.too_many}
        row |= {"needs_review": bool(found.review_reason), "review_reason": found.review_reason}
        return row, to_jpeg(overlay(found.shot, found.count)) if overlays else None

    progress = Progress(log, "Counted", len(files), "photo")
    for batch in chunks(files, BATCH):
        for path, (row, jpeg) in zip(batch, plate_by_plate(counted, batch), strict=True):
            written = overlays and jpeg and write_beside(overlays / f"{path.stem}.jpg", jpeg)
            yield row | {"overlay": str(written) if written else None}
        progress.advance(len(batch))
