"""What a run has done so far, which epoch is its best, and when it stops. Imports no torch."""

import math
from dataclasses import dataclass

from petri_core.training.plan import Plan
from petri_core.training.schedules import warm_up_epochs


@dataclass(frozen=True, kw_only=True)
class Epoch:
    training_loss: float
    validation_loss: float | None
    """None, like `macro_f1`, when there are no validation plates."""
    macro_f1: float | None
    steps: int
    images: int
    seconds: float
    """Spent on steps, without set-up, validation or checkpoints."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    history: tuple[Epoch, ...]
    """Every epoch, those before a resumption too."""
    best_epoch: int
    """The epoch whose weights the network now has, counted from 1."""
    steps: int
    images_per_second: float
    batch_size: int
    """Less than the plan's if memory ran out."""
    resumed_after: int
    """The epochs that came from a checkpoint."""
    set_up_seconds: float
    """Spent on loading images, compiling and capturing."""
    speed_ups: tuple[str, ...]
    """Those in use at the end, of "held images", "compiled blocks" and "CUDA graph"."""


def settled_after(plan: Plan, draws: int) -> int:
    """The epochs that must pass before a score says more about the network than about luck."""
    return math.ceil(max(warm_up_epochs(plan), plan.settling_steps * plan.batch_size / draws))


def best_epoch(history: list[Epoch], settled: int) -> int:
    """The highest macro F1, then the lowest validation loss; with no validation, the last.

    On five plates an untrained head can score well by chance, so an epoch from before the run
    settled also gives way to any later one with a lower loss.
    """
    best, best_f1, best_loss = len(history), -math.inf, math.inf
    for number, epoch in enumerate(history, 1):
        if epoch.macro_f1 is None or epoch.validation_loss is None:
            continue
        tied = math.isclose(epoch.macro_f1, best_f1)
        lower = epoch.validation_loss < best_loss
        if (epoch.macro_f1 > best_f1 and not tied) or (lower and (tied or best <= settled)):
            best, best_f1, best_loss = number, epoch.macro_f1, epoch.validation_loss
    return best


def is_finished(plan: Plan, history: list[Epoch], settled: int) -> bool:
    waited = len(history) - max(best_epoch(history, settled), settled)
    return len(history) >= plan.epochs or waited >= plan.patience
