"""What a run has done so far, which epoch is its best, and when it stops. Imports no torch."""

import math
from dataclasses import dataclass

from petri_core.training.plan import Regime
from petri_core.training.schedules import warm_up_epochs

MACRO_F1 = "macro F1"


@dataclass(frozen=True, kw_only=True)
class Epoch:
    training_loss: float
    validation_loss: float | None
    """None, like `score`, when there is nothing to validate on."""
    score: float | None = None
    """Higher is better. `Outcome.score_name` says what it is."""
    macro_f1: float | None = None
    """The score of a plate classifier, and None for other networks."""
    steps: int
    images: int
    seconds: float
    """Spent on steps, without set-up, validation or checkpoints."""

    def __post_init__(self) -> None:
        if self.score is None:  # older records have only the macro F1
            object.__setattr__(self, "score", self.macro_f1)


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
    score_name: str = MACRO_F1


def settled_after(plan: Regime, draws: int) -> int:
    """The epochs that must pass before a score says more about the network than about luck."""
    return math.ceil(max(warm_up_epochs(plan), plan.settling_steps * plan.batch_size / draws))


def best_epoch(history: list[Epoch], settled: int) -> int:
    """The highest score, then the lowest validation loss; with no validation, the last.

    On five plates an untrained head can score well by chance, so an epoch from before the run
    settled also gives way to any later one with a lower loss.
    """
    best, best_score, best_loss = len(history), -math.inf, math.inf
    for number, epoch in enumerate(history, 1):
        if epoch.score is None or epoch.validation_loss is None:
            continue
        tied = math.isclose(epoch.score, best_score)
        lower = epoch.validation_loss < best_loss
        if (epoch.score > best_score and not tied) or (lower and (tied or best <= settled)):
            best, best_score, best_loss = number, epoch.score, epoch.validation_loss
    return best


def is_finished(plan: Regime, history: list[Epoch], settled: int) -> bool:
    renewed = _last_gain(plan, history) if plan.least_gain else best_epoch(history, settled)
    return len(history) >= plan.epochs or len(history) - max(renewed, settled) >= plan.patience


def _last_gain(plan: Regime, history: list[Epoch]) -> int:
    """Small rises add up, since each is measured from the last epoch that counted as a gain."""
    last, reached = len(history), -math.inf
    for number, epoch in enumerate(history, 1):
        if epoch.score is not None and epoch.score >= reached + plan.least_gain:
            last, reached = number, epoch.score
    return last
