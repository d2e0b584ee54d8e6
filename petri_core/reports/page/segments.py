"""The counting paper's figures of MicrobiaNet, on segments that it did not learn from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from petri_core.candidates.counters import split_segments
from petri_core.candidates.marked import segments_of
from petri_core.checks.entanglement import FEWEST, diagnose
from petri_core.counting.cardinality import CLASSES, CardinalityCounter
from petri_core.counting.segments import SIDE, Segments
from petri_core.errors import PetriError
from petri_core.intake.colonies import SEGMENT
from petri_core.intake.splits import TRAIN, VALIDATION
from petri_core.models.hardware import best_device
from petri_core.models.views import encode
from petri_core.reports.page.blocks import Card, Figure, Text, drawn
from petri_core.reports.page.facts import Night
from petri_core.reports.page.layers import layer_maps, sample_rows
from petri_core.reports.page.mistakes import Facts, Trial, confusion, mistakes
from petri_core.reports.page.study import scores_behind
from petri_core.reports.page.tangles import Tangles, tangle_figure
from petri_core.reports.thumbnails import data_uri, to_jpeg
from petri_core.scoring.answers import likeliest
from petri_core.scoring.counter import PlateCounter
from petri_core.scoring.features import StoredPhotos
from petri_core.storage.tables import Model
from petri_core.text import counted

MOST_PLATES, MOST_SEGMENTS = 12, 1000


@dataclass(frozen=True)
class _Unseen:
    segments: Segments
    source: str


class SegmentStudy:
    def __init__(self, night: Night, model: Model) -> None:
        self.night, self.model = night, model

    def figures(self) -> list[Figure]:
        return [
            drawn("Segments: what it takes for what", self._confusion),
            drawn("Entangled counts", self._tangles),
            drawn("Segments that it gets wrong", self._mistakes),
            drawn("How it groups the segments", self._maps),
        ]

    @cached_property
    def _unseen(self) -> _Unseen:
        night, bundle = self.night, self.night.bundle(self.model)
        photos = StoredPhotos(night.lab, bundle.read)
        _, validation = split_segments(night.snapshot.part(TRAIN, VALIDATION))
        # Examples are in the order of their hashes, so the first are a fair sample.
        loose = [e for e in validation if e.label == SEGMENT][:MOST_SEGMENTS]
        plates = [e for e in validation if e.label != SEGMENT][:MOST_PLATES]
        segments = segments_of(photos, bundle, [*plates, *loose])
        source = "from validation"
        marked = [e for e in night.held_out if not e.only_counted][:MOST_PLATES]
        if len(segments) < FEWEST * len(CLASSES) and marked:
            segments = Segments.of_plates([segments, segments_of(photos, bundle, marked)])
            source = "from held-out plates too, since validation has too few"
        if not len(segments):
            raise PetriError("There is no segment that it did not learn from. Mark more plates.")
        kept = np.random.default_rng(0).permutation(len(segments))[:MOST_SEGMENTS]
        return _Unseen(segments[kept], f"{counted(len(kept), 'segment')} {source}")

    @cached_property
    def _counter(self) -> CardinalityCounter:
        counter = PlateCounter(self.night.bundle(self.model)).counter
        assert isinstance(counter, CardinalityCounter)
        return counter

    @cached_property
    def _chances(self) -> list[dict[str, float]]:
        rows = self._counter.probabilities(self._unseen.segments.images).tolist()
        return [dict(zip(CLASSES, row, strict=True)) for row in rows]

    @cached_property
    def _trial(self) -> Trial:
        truth = [CLASSES[number] for number in self._unseen.segments.classes]
        said = list(map(likeliest, self._chances))
        return Trial("segment", CLASSES, truth, said, np.ones(len(truth)), first=0)

    def _confusion(self) -> Figure:
        figure = confusion(self._trial)
        about = (
            "A segment is one patch of growth, and an outlier a bubble or a speck. This figure and "
            f"the next three rest on {self._unseen.source}."
        )
        return Figure(figure.reading, [Text(about), *figure.blocks])

    def _tangles(self) -> Figure:
        trial, scores = self._trial, scores_behind([list(c.values()) for c in self._chances])
        diagnosis = diagnose(trial.truth, trial.said, list(map(str, range(len(scores)))), scores)
        return tangle_figure(Tangles(diagnosis, self._unseen.source), None, "segment")

    def _mistakes(self) -> Figure:
        def card(row: int, facts: Facts) -> Card:
            picture = data_uri(to_jpeg(self._unseen.segments.images[row], SIDE))
            return Card(picture, f"A segment marked as {self._trial.truth[row]}", facts)

        return mistakes(self._trial, self._chances, card)

    def _maps(self) -> Figure:
        rows = sample_rows(self._trial.truth)
        images = self._unseen.segments.images[rows]
        layers = {
            "Last layer": scores_behind([list(self._chances[row].values()) for row in rows]),
            "Layer before": encode(self._counter.network.encoder, images, SIDE, 1, best_device())[
                :, 0
            ],
        }
        remark = "The last layer holds its score for each count, and the one before is hidden."
        return layer_maps(self._trial, rows, layers, remark)
