"""A snapshot's examples as the counters learn from them: marked plates, and segments."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from petri_core.candidates.job import plates_of
from petri_core.counting.counts import Marked
from petri_core.counting.segments import Segments, as_segment, labelled_segments
from petri_core.errors import PetriError
from petri_core.intake.colonies import SEGMENT
from petri_core.intake.decode import decode
from petri_core.intake.marks import stored_colonies
from petri_core.intake.snapshot import Example
from petri_core.models.bundle import Bundle
from petri_core.prepare.photo import Preparer
from petri_core.progress import in_threads
from petri_core.scoring.features import StoredPhotos

log = logging.getLogger(__name__)


def marked_plates(
    photos: StoredPhotos, finder: Bundle, examples: Sequence[Example]
) -> list[Marked]:
    """Those that have marks. None holds its photo: it is fetched whenever it is looked at."""
    preparer = Preparer(finder.manifest.finder, finder.read)

    def pixels(sha256: str, shorter_side: int) -> NDArray[np.uint8]:
        return decode(photos.original(sha256), shorter_side).rgb

    def marked(example: Example) -> Marked:
        assert example.colonies is not None
        assert example.colonies.marks is not None
        shot = preparer.shot(photos.original(example.sha256))
        colonies = stored_colonies(photos.copy(example.colonies.marks), shot.width, shot.height)
        light = replace(shot, pixels=partial(pixels, example.sha256))
        return Marked(light, colonies, too_many=example.count is None)

    return in_threads(marked, [e for e in examples if e.is_marked])


def segments_of(photos: StoredPhotos, finder: Bundle, examples: Sequence[Example]) -> Segments:
    """The loose segments, and those that are found on the marked plates."""

    def loose(example: Example) -> Segments:
        rgb = decode(photos.original(example.sha256)).rgb
        name = example.colonies.marks if example.colonies else None
        mask = decode(photos.original(name)).rgb if name else None
        try:
            return Segments(as_segment(rgb, mask)[None], np.array([example.count]))
        except PetriError as error:
            log.warning(f"The segment {example.sha256[:12]} is left out. {error}")
            return Segments.of([], [])

    on_plates = [e for e in examples if e.is_marked]
    alone = [example for example in examples if example.label == SEGMENT]
    parts = in_threads(labelled_segments, marked_plates(photos, finder, on_plates))
    parts += in_threads(loose, alone)
    _, plates = np.unique(plates_of([*on_plates, *alone]), return_inverse=True)
    sizes = np.array([len(part) for part in parts], int)
    return replace(Segments.of_plates(parts), plates=np.repeat(plates, sizes))
