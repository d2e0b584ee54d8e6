"""The one training loop, the same on a processor and on a card."""

import gc
import logging
import math
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from petri_core.errors import PetriError
from petri_core.models.hardware import best_device, is_out_of_memory
from petri_core.models.network import Network
from petri_core.models.views import encode
from petri_core.promotion.metrics import macro_f1
from petri_core.training import checkpoints, memory
from petri_core.training.batches import Batches
from petri_core.training.examples import Examples, Feed
from petri_core.training.inheritance import inherit
from petri_core.training.losses import focal_loss
from petri_core.training.optimiser import Optimiser
from petri_core.training.plan import Plan, draws_an_epoch
from petri_core.training.progress import Epoch, Outcome, best_epoch, is_finished, settled_after
from petri_core.training.step import Step

__all__ = ["Epoch", "Examples", "Outcome", "inherit", "train"]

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
    """Train `network`, and leave it on the device in eval mode with its best epoch's weights.

    `on_checkpoint` is given bytes that `resume` takes, on this worker or another.
    """
    _check_labels(network, training, validation)
    device = device or best_device()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            run = _Run(network, plan, size, training, validation, device)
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


def _check_labels(network: Network, training: Examples, validation: Examples) -> None:
    if not len(training):
        raise PetriError("There are no photos to train on. Add some under labelled/.")
    # On a card, an index out of range would end in an assertion that ruins the whole process.
    labels = np.concatenate([training.labels, validation.labels])
    classes = network.output.out_features
    if labels.min() < 0 or labels.max() >= classes:
        raise ValueError(f"Labels must be 0 to {classes - 1}, the network's classes.")


class _Run:
    def __init__(
        self,
        network: Network,
        plan: Plan,
        size: int,
        training: Examples,
        validation: Examples,
        device: torch.device,
    ) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.plan, self.size, self.device = plan, size, device
        self.training, self.validation = training, validation
        self.name = checkpoints.fingerprint(plan, size, training, validation)
        self.draws = draws_an_epoch(plan, len(training), len(np.unique(training.labels)))
        self.settled = settled_after(plan, self.draws)

        self.optimiser = Optimiser(network, plan.weight_decay, device)
        self.best = {name: value.to("cpu", copy=True) for name, value in self._weights().items()}
        self.history: list[Epoch] = []
        self.pace = checkpoints.Pace()

        self.hold = memory.can_hold(len(training), size, device)
        self.batch_size = memory.affordable_batch(network, size, plan.batch_size, device)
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
        )

    def _train_epochs(self, on_checkpoint: Callable[[bytes], None] | None) -> None:
        batches, step = self._set_up()
        while not is_finished(self.plan, self.history, self.settled):
            started = time.perf_counter()
            epoch = self._train_epoch(batches, step)
            if best_epoch([*self.history, epoch], self.settled) > len(self.history):
                for name, value in self._weights().items():
                    self.best[name].copy_(value)
            self.history.append(epoch)
            self._log(epoch, time.perf_counter() - started)
            if on_checkpoint is not None:
                self.pace.offer(lambda: on_checkpoint(self._checkpoint()))

    def _set_up(self) -> tuple[Batches, Step]:
        started = time.perf_counter()
        feed = Feed(self.training.images, self.size, self.device, hold=self.hold)
        batches = Batches(
            self.plan,
            self.training,
            feed,
            peak_rates=[group.rate for group in self.network.rate_groups],
            draws=self.draws,
            batch_size=self.batch_size,
        )
        step = Step(self.network.train(), self.optimiser, self.plan)
        steps_left = (self.plan.epochs - len(self.history)) * batches.steps
        step.speed_up(next(batches.of_epoch(len(self.history))), steps_left)
        self.speed_ups = ("held images",) * self.hold + step.speed_ups
        self.set_up_seconds += time.perf_counter() - started
        return batches, step

    def _train_epoch(self, batches: Batches, step: Step) -> Epoch:
        self.network.train()
        started = last_line = time.perf_counter()
        steps, total = batches.steps, torch.zeros((), device=self.device)
        for done, batch in enumerate(batches.of_epoch(len(self.history)), 1):
            total += step(batch)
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
        validation_loss, f1 = self._validate() if len(self.validation) else (None, None)
        return Epoch(
            training_loss=loss,
            validation_loss=validation_loss,
            macro_f1=f1,
            steps=steps,
            images=steps * self.batch_size,
            seconds=seconds,
        )

    def _validate(self) -> tuple[float, float]:
        plan, examples = self.plan, self.validation
        features = encode(self.network.encoder, examples.images, self.size, 1, self.device)
        with torch.no_grad():
            logits = self.network.head.eval()(
                torch.from_numpy(features[:, 0]).to(self.device)
            ).cpu()
        labels = torch.tensor(examples.labels, dtype=torch.long)
        losses = focal_loss(logits, labels, plan.focal_gamma, plan.label_smoothing).numpy()
        loss = float(np.average(losses, weights=examples.weights))
        self._require_finite(loss)
        return loss, macro_f1(examples.labels, logits.argmax(dim=1).numpy(), examples.weights)

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise PetriError(
                f"Training diverged in epoch {len(self.history) + 1}: the loss is not a number. "
                "Retrain from scratch; if it happens again, choose another model."
            )

    def _shrink(self) -> None:
        self.batch_size, self.hold = max(memory.SMALLEST_BATCH, self.batch_size // 2), False
        log.warning("Out of memory; going on with %d images at a time.", self.batch_size)
        self.network.zero_grad()
        gc.collect()
        torch.cuda.empty_cache()

    def _log(self, epoch: Epoch, seconds: float) -> None:
        score = "no validation plates"
        if epoch.macro_f1 is not None:
            score = f"validation loss {epoch.validation_loss:.3f}, macro F1 {epoch.macro_f1:.3f}"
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
