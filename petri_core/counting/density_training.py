"""Fine-tuning the density counter on a lab's plates, with drawn ones mixed in."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from petri_core.counting import density_lessons
from petri_core.counting.counts import Marked
from petri_core.counting.density_lessons import Lessons, drawn_lesson, turned
from petri_core.counting.density_limits import agreement, fit_limits
from petri_core.counting.density_network import DensityNetwork
from petri_core.counting.density_survey import survey
from petri_core.counting.density_windows import Windows
from petri_core.errors import PetriError
from petri_core.models.network import Trainable
from petri_core.training import checkpoints
from petri_core.training.course import Marks
from petri_core.training.loop import teach
from petri_core.training.plan import Regime
from petri_core.training.progress import Outcome

_SIDE, _BATCH, _RATE = 256, 8, 6e-5
_STEPS_AN_EPOCH = 100
# Drawn windows keep alive what the lab's plates lack: lawns, bubbles, writing, other species.
_DRAWN_SHARE, _DRAWN_WINDOWS = 0.25, 600
_LAWNS = 0.4  # of those; every window of the lab's teaches that there is none
# A plate is decoded once for several windows, which are shuffled with those of other plates.
_WINDOWS_A_PLATE, _PLATES_AT_ONCE = 12, 32
_MOST_JUDGED = 60  # plates that are validated on, and that the limits are fitted to


def steps_for(plates: int, *, continuing: bool) -> int:
    steps = min(6000, max(200, round(70 * math.sqrt(plates))))
    return steps // 2 if continuing else steps


def train_density(
    start: Mapping[str, Tensor],
    training: Sequence[Marked],
    validation: Sequence[Marked],
    *,
    steps: int | None,
    continuing: bool = False,
    seed: int,
    resume: bytes | None = None,
    on_checkpoint: Callable[[bytes], None] | None = None,
) -> tuple[dict[str, Tensor], Outcome]:
    """Weights for `DensityCounter`, going on from `start`."""
    countable = [plate for plate in training if not plate.too_many]
    if not countable:
        raise PetriError(
            "Every training plate is too many to count, so none shows what a colony is. "
            "Add plates with boxes or points under colonies/."
        )
    steps = steps or steps_for(len(countable), continuing=continuing)
    course = _LabPlates(start, countable, validation, steps, continuing, seed)
    outcome = teach(course, resume=resume, on_checkpoint=on_checkpoint)
    judged = [*_some(validation, _MOST_JUDGED), *_some(training, min(_MOST_JUDGED, steps))]
    fit_limits(course.learner, judged)
    return course.learner.weights(), outcome


def _some(plates: Sequence[Marked], most: int) -> Sequence[Marked]:
    return plates[:: math.ceil(len(plates) / most) or 1]


class _LabPlates:
    """A `Course`."""

    score_name, held_bytes = "colony F1", 0

    def __init__(
        self,
        start: Mapping[str, Tensor],
        training: Sequence[Marked],
        validation: Sequence[Marked],
        steps: int,
        continuing: bool,
        seed: int,
    ) -> None:
        self.learner, self.size = DensityNetwork.of(start, _RATE), _SIDE
        self.network: Trainable = self.learner
        self._start, self._training = start, training
        self._validation = _some([p for p in validation if not p.too_many], _MOST_JUDGED)
        self._drawn = cache(partial(drawn_lesson, side=_SIDE, lawns=_LAWNS))
        epochs = min(10, math.ceil(steps / _STEPS_AN_EPOCH))
        self.draws = math.ceil(steps / epochs) * _BATCH
        self.plan = Regime(
            epochs=epochs,
            patience=epochs,  # the rates fall to the end, and a few plates say little before it
            settling_steps=steps // 2,
            batch_size=_BATCH,
            schedule="warm-up-cosine",
            warm_up=0.08,
            rate_scale=0.5 if continuing else 1.0,
            final_rate=1e-6,
            weight_decay=0.0,
            seed=seed,
            compile="never",
        )

    def fingerprint(self) -> str:
        plates = [*self._training, *self._validation]
        sizes = [(p.shot.width, p.shot.height, len(p.colonies)) for p in plates]
        start = [self._start[name].cpu().numpy() for name in sorted(self._start)]
        arrays = [*start, *(plate.colonies for plate in plates)]
        return checkpoints.fingerprint(self.plan, [self.draws, len(self._training), sizes], arrays)

    def load(self, device: torch.device, *, hold: bool) -> None:
        self._device = device
        sizer = DensityNetwork.of(self._start).to(device).eval()
        self._windows = Windows(self._training, sizer, _SIDE)

    def batches(self, rng: np.random.Generator, steps: int, batch_size: int) -> Iterator[Lessons]:
        drawn = max(1, round(_DRAWN_SHARE * batch_size))
        real = self._real(rng, steps * (batch_size - drawn))
        for _ in range(steps):
            windows = [next(real) for _ in range(batch_size - drawn)]
            for number in rng.integers(_DRAWN_WINDOWS, size=drawn).tolist():
                windows.append(self._drawn((self.plan.seed, number)))
            planes = torch.from_numpy(np.stack(windows)).to(self._device)
            yield Lessons(turned(planes, int(rng.integers(8))))

    def _real(self, rng: np.random.Generator, wanted: int) -> Iterator[np.ndarray]:
        while wanted > 0:
            plates = rng.permutation(len(self._windows))[: min(_PLATES_AT_ONCE, wanted)].tolist()
            each = min(_WINDOWS_A_PLATE, math.ceil(wanted / len(plates)))
            windows = [w for plate in plates for w in self._windows.cut(plate, each, rng)]
            wanted -= len(windows)
            yield from (windows[index] for index in rng.permutation(len(windows)))

    def prepare(self, batch: Lessons) -> tuple[Tensor, Tensor]:
        return density_lessons.prepare(batch, 0.7)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return density_lessons.loss(outputs, targets)

    def validate(self, device: torch.device) -> Marks | None:
        if not self._validation:
            return None
        seen = [survey(self.learner, plate.shot) for plate in self._validation]
        return agreement(self._validation, seen, float(self.learner.threshold))
