"""How far a counter's numbers are from people's."""

import math
from collections.abc import Sequence

import numpy as np

from petri_core.candidates.job import weights_of
from petri_core.counting.counts import Count, count_error
from petri_core.intake.snapshot import Example
from petri_core.models.bundle import Bundle
from petri_core.scoring.features import StoredPhotos


def count_plates(photos: StoredPhotos, bundle: Bundle, hashes: Sequence[str]) -> list[Count]:
    from petri_core.scoring.counter import PlateCounter, plate_by_plate

    counter = PlateCounter(bundle)
    return plate_by_plate(lambda sha256: counter.count(photos.original(sha256)).count, hashes)


def count_errors(examples: Sequence[Example], answers: Sequence[int | None]) -> list[int]:
    return [count_error(e.count, answer) for e, answer in zip(examples, answers, strict=True)]


def mean_error(examples: Sequence[Example], answers: Sequence[int | None]) -> float:
    """Each plate weighs the same, however many photos it has."""
    return float(np.average(count_errors(examples, answers), weights=weights_of(examples)))


def count_proof(count: Count) -> list[float]:
    """On a scale where a step of 0.1 is two colonies on a sparse plate, and 10% on a full one."""
    return [math.log(20 + float(count.marks[:, 3].sum()))]
