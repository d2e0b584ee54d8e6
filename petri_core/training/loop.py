"""The one training loop, the same on a processor and on a card."""

import gc
import logging
import math
import time
from collections.abc import Callable, Iterator
from typing import Generic

import numpy as np
import torch
from torch import Tensor

from petri_core.errors import PetriError
from petri_core.models.hardware import best_device, is_out_of_memory
from petri_core.models.network import Network
from petri_core.training import checkpoints, memory
from petri_core.training.classification import Classification
from petri_core.training.course import Batch, Course
from petri_core.training.examples import Examples
from petri_core.training.inheritance import inherit
from petri_core.training.optimiser import Optimiser
from petri_core.training.plan import Plan
from petri_core.training.progress import (
    MACRO_F1,
    Epoch,
    Outcome,
    best_epoch,
    is_finished,
    settled_after,
)
from petri_core.training.schedules import learning_rate
from petri_core.training.step import Step

__all__ = ["Epoch", "Examples", "Outcome", "inherit", "teach", "train"]

log = logging.getLogger(__name__)

# Reading the loss makes the host wait for the card.
_STEPS_BETWEEN_LOOKS = 25
_SECONDS_BETWEEN_LINES = 60


def train(
    network: Network,
    plan: Plan,
    size: int,
    training: Examples,
    validation: Examples,
    *,
    resume: bytes | None = None,
    on_checkpoint: Callable[[bytes], None] | None = None,
    device: torch.device | None = None,
) -> Outcome:
    """`teach` a plate classifier."""
    course = Classification(network, plan, size, training, validation)
    return teach(course, resume=resume, on_checkpoint=on_checkpoint, device=device)


def teach(
    course: Course[Batch],
    *,
    resume: bytes | None = None,
    on_checkpoint: Callable[[bytes], None] | None = None,
    device: torch.device | None = None,
) -> Outcome:
    """Train the course's network, and leave it on the device in eval mode at its best epoch.

    `on_checkpoint` is given bytes that `resume` takes, on this worker or another.
    """
    network, size, device = course.network, course.size, device or best_device()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            run = _Run(course, device)
            if resume is not None:
                run.resume(resume)
            return run.finish(on_checkpoint)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise PetriError(
            f"The {device.type} device has too little free memory to train this model at {size} "
            "px, even two images at a time. Stop other programs that use it, or choose a smaller "
            "model."
        ) from error
    finally:
        network.zero_grad()
        # safetensors stores only contiguous tensors.
        network.eval().to(memory_format=torch.contiguous_format)


class _Run(Generic[Batch]):
    def __init__(self, course: Course[Batch], device: torch.device) -> None:
        network, plan = course.network, course.plan
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.course, self.plan, self.device = course, plan, device
        self.name = course.fingerprint()
        self.settled = settled_after(plan, course.draws)

        self.optimiser = Optimiser(network, plan, device)
        self.best = {name: value.to("cpu", copy=True) for name, value in self._weights().items()}
        self.history: list[Epoch] = []
        self.pace = checkpoints.Pace()

        self.hold = memory.can_hold(course.held_bytes, device)
        self.batch_size = memory.affordable_batch(network, course.size, plan.batch_size, device)
        if self.batch_size < plan.batch_size:
            log.warning("Memory is short; training on %d images at a time.", self.batch_size)
        self.set_up_seconds = 0.0
        self.speed_ups: tuple[str, ...] = ()

    def resume(self, data: bytes) -> None:
        state = self._state()
        if checkpoint := checkpoints.unpack(self.name, data, state):
            for name, tensor in state.items():
                tensor.copy_(checkpoint.tensors[name])
            self.history = checkpoint.history
            log.info("Resuming after epoch %d.", len(self.history))

    def finish(self, on_checkpoint: Callable[[bytes], None] | None) -> Outcome:
        resumed_after = len(self.history)
        while not is_finished(self.plan, self.history, self.settled):
            try:
                self._train_epochs(on_checkpoint)
                break
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or self.batch_size == memory.SMALLEST_BATCH:
                    raise
            # Outside the handler, whose traceback holds on to the failed step's tensors.
            self._shrink()
        self.network.load_state_dict(self.best)
        seconds = sum(epoch.seconds for epoch in self.history)
        return Outcome(
            history=tuple(self.history),
            best_epoch=best_epoch(self.history, self.settled),
            steps=sum(epoch.steps for epoch in self.history),
            images_per_second=sum(epoch.images for epoch in self.history) / seconds,
            batch_size=self.batch_size,
            resumed_after=resumed_after,
            set_up_seconds=self.set_up_seconds,
            speed_ups=self.speed_ups,
            score_name=self.course.score_name,
        )

    def _train_epochs(self, on_checkpoint: Callable[[bytes], None] | None) -> None:
        step = self._set_up()
        while not is_finished(self.plan, self.history, self.settled):
            started = time.perf_counter()
            epoch = self._train_epoch(step)
            if best_epoch([*self.history, epoch], self.settled) > len(self.history):
                for name, value in self._weights().items():
                    self.best[name].copy_(value)
            self.history.append(epoch)
            self._log(epoch, time.perf_counter() - started)
            if on_checkpoint is not None:
                self.pace.offer(lambda: on_checkpoint(self._checkpoint()))

    def _set_up(self) -> Step[Batch]:
        started = time.perf_counter()
        self.course.load(self.device, hold=self.hold)
        self.network.train()
        step = Step(self.course, self.optimiser, self.device)
        steps_left = (self.plan.epochs - len(self.history)) * self._steps()
        step.speed_up(next(self._batches()), steps_left)
        self.speed_ups = ("held images",) * self.hold + step.speed_ups
        self.set_up_seconds += time.perf_counter() - started
        return step

    def _steps(self) -> int:
        return math.ceil(self.course.draws / self.batch_size)

    def _batches(self) -> Iterator[Batch]:
        """An epoch depends only on the seed and its number, so a run can be resumed."""
        rng = np.random.default_rng([self.plan.seed, len(self.history)])
        torch.manual_seed(int(rng.integers(2**62)))
        return self.course.batches(rng, self._steps(), self.batch_size)

    def _rates(self) -> Tensor:
        """(steps, rate groups) of the coming epoch, each taken in the middle of its step."""
        plan, steps = self.plan, self._steps()
        # A batch that had to shrink is noisier; the square root is Adam's rule for that.
        scale = plan.rate_scale * math.sqrt(self.batch_size / plan.batch_size)
        peaks = [group.rate * scale for group in self.network.rate_groups]
        moments = [len(self.history) + (step + 0.5) / steps for step in range(steps)]
        rates = [[learning_rate(plan, peak, moment) for peak in peaks] for moment in moments]
        return torch.tensor(rates, device=self.device)

    def _train_epoch(self, step: Step[Batch]) -> Epoch:
        self.network.train()
        started = last_line = time.perf_counter()
        steps, total = self._steps(), torch.zeros((), device=self.device)
        for done, (batch, rates) in enumerate(zip(self._batches(), self._rates(), strict=True), 1):
            total += step(batch, rates)
            if self.device.type == "cpu" or done % _STEPS_BETWEEN_LOOKS == 0:
                self._require_finite(total.item())
                if time.perf_counter() - last_line > _SECONDS_BETWEEN_LINES:
                    log.info("Epoch %d: step %d of %d.", len(self.history) + 1, done, steps)
                    last_line = time.perf_counter()
        loss = total.item() / steps
        seconds = time.perf_counter() - started
        # The last step can ruin the weights after a sound loss.
        with torch.no_grad():
            self._require_finite(loss + torch.nn.utils.get_total_norm(self._floats()).item())
        self.network.eval()
        validation_loss, score = self.course.validate(self.device) or (None, None)
        self._require_finite(validation_loss or 0.0)
        return Epoch(
            training_loss=loss,
            validation_loss=validation_loss,
            score=score,
            macro_f1=score if self.course.score_name == MACRO_F1 else None,
            steps=steps,
            images=steps * self.batch_size,
            seconds=seconds,
        )

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise PetriError(
                f"Training diverged in epoch {len(self.history) + 1}: the loss is not a number. "
                "Retrain from scratch; if it happens again, choose another model."
            )

    def _shrink(self) -> None:
        self.batch_size, self.hold = max(memory.SMALLEST_BATCH, self.batch_size // 2), False
        log.warning("Out of memory; going on with %d images at a time.", self.batch_size)
        self.course.load(self.device, hold=False)  # lets go of what it held
        self.network.zero_grad()
        gc.collect()
        torch.cuda.empty_cache()

    def _log(self, epoch: Epoch, seconds: float) -> None:
        score = "no validation plates"
        if epoch.score is not None:
            named = f"{self.course.score_name} {abs(epoch.score):.3f}"
            score = f"validation loss {epoch.validation_loss:.3f}, {named}"
        left = seconds * (self.plan.epochs - len(self.history))
        time_left = (
            f"at most {left:.0f} s left" if left < 120 else f"at most {left / 60:.0f} min left"
        )
        if is_finished(self.plan, self.history, self.settled):
            time_left = f"keeping epoch {best_epoch(self.history, self.settled)}"
        number = f"Epoch {len(self.history)} of {self.plan.epochs}"
        log.info("%s: loss %.3f, %s; %s.", number, epoch.training_loss, score, time_left)

    def _weights(self) -> dict[str, Tensor]:
        return dict(self.network.state_dict())

    def _floats(self) -> list[Tensor]:
        return [value for value in self._weights().values() if value.is_floating_point()]

    def _state(self) -> dict[str, Tensor]:
        parts = {"now": self._weights(), "best": self.best, "adamw": self.optimiser.state}
        return {f"{part}/{name}": t for part, named in parts.items() for name, t in named.items()}

    def _checkpoint(self) -> bytes:
        return checkpoints.pack(self.name, checkpoints.Checkpoint(self.history, self._state()))
