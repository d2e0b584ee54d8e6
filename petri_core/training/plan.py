"""How a network is to be trained. Imports no torch, so a night with nothing to do stays quick."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, TypeVar

from petri_core.errors import PetriError

PAPER_DRAWS_PER_CLASS = 500
PAPER_DRAWS_PER_PHOTO = 8000 / 3756
FEWEST_STEPS_AN_EPOCH = 8
TOP_UP_SHARE, TOP_UP_EPOCHS, FEWEST_STEPS_TO_CONTINUE = 5, 4, 80


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """A column of the paper's Table 1. The defaults change nothing."""

    flip: float = 0.0
    """The chance of a horizontal flip, and separately of a vertical one."""
    rotation: float = 0.0
    """The largest turn either way, in degrees."""
    crop_scale: tuple[float, float] = (1.0, 1.0)
    """The share of the area that a crop keeps."""
    crop_ratio: tuple[float, float] = (1.0, 1.0)
    """A crop's width over its height."""
    brightness: float = 0.0
    """The factor is drawn from 1 ± this, as are those for contrast and saturation."""
    contrast: float = 0.0
    saturation: float = 0.0
    hue: float = 0.0
    """The largest shift either way, in turns of the colour wheel."""
    greyscale: float = 0.0
    """The chance of losing all colour."""
    autocontrast: float = 0.0
    """The chance of stretching each channel to the full range."""
    sharpen: float = 0.0
    """The chance of doubling the sharpness."""
    erase: float = 0.0
    """The chance of blanking a rectangle."""
    erase_scale: tuple[float, float] = (0.02, 0.15)
    """The share of the area that is blanked."""


@dataclass(frozen=True, kw_only=True)
class Regime:
    """How long and how fast any network learns."""

    epochs: int
    """The most epochs to run."""
    patience: int
    """Stop after this many epochs without a better validation score."""
    settling_steps: int = 100
    """Patience is counted only after the warm-up and after this many steps."""
    batch_size: int = 32
    """Images a step. The trainer halves it when memory runs out."""
    schedule: Literal["warm-restarts", "warm-up-cosine", "constant"]
    """How the learning rates change over the run."""
    warm_up: float = 0.0
    """The share of `epochs` over which "warm-up-cosine" raises the rates."""
    rate_scale: float = 1.0
    """Multiplies the architecture's own learning rates."""
    final_rate: float
    """The learning rate at the bottom of the cosine."""
    weight_decay: float
    """AdamW's decoupled weight decay."""
    seed: int = 0
    """Decides the draws, the augmentation and the dropout."""
    compile: Literal["auto", "always", "never"] = "auto"
    """Whether to compile the blocks. "auto" does on a card, for a run that repays it."""

    # Fixed for a kind of plan. As fields, they would change the training key of every model.
    coupled_decay: ClassVar[bool] = False
    """Whether the decay is added to the gradient instead, as in plain Adam."""
    least_gain: ClassVar[float] = 0.0
    """A score must rise by this much to renew the patience."""

    def __post_init__(self) -> None:
        for field, floor in {"epochs": 1, "patience": 1, "batch_size": 2, "seed": 0}.items():
            _require_at_least(field, getattr(self, field), floor)
        if not 0 <= self.warm_up < 1:
            raise PetriError(f"warm_up is {self.warm_up}. Set it to 0 or more, and under 1.")


@dataclass(frozen=True, kw_only=True)
class Plan(Regime):
    """A plate classifier's regime, with its draws, augmentation and loss."""

    draws_per_class: int | None = None
    """Draws of each class an epoch. None is the paper's 500, scaled down for a small dataset."""
    augmentation: Augmentation
    """The random changes made to each image."""
    cutmix: float = 0.4
    """The chance that a batch gets CutMix."""
    mixup: float = 0.3
    """The chance that it gets MixUp instead."""
    focal_gamma: float = 2.0
    """The focal loss's exponent; 0 gives cross-entropy."""
    label_smoothing: float = 0.1
    """The share of each target that is spread over all classes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_at_least("draws_per_class", self.draws_per_class, 1)
        if min(self.cutmix, self.mixup) < 0 or self.cutmix + self.mixup > 1:
            raise PetriError("cutmix and mixup are chances. Set them to add up to 1 or less.")


def _require_at_least(field: str, value: int | None, floor: int) -> None:
    if value is not None and value < floor:
        raise PetriError(f"{field} is {value}. Set it to {floor} or more.")


AnyRegime = TypeVar("AnyRegime", bound=Regime)

SCRATCH = Plan(
    epochs=60,
    patience=8,
    settling_steps=250,
    augmentation=Augmentation(
        flip=0.5,
        rotation=30,
        crop_scale=(0.9, 1.0),
        crop_ratio=(0.95, 1.15),
        brightness=0.2,
        contrast=0.2,
        saturation=0.15,
        hue=0.03,
        greyscale=0.05,
        autocontrast=0.2,
        sharpen=0.25,
    ),
    schedule="warm-restarts",
    final_rate=1e-6,
    weight_decay=5e-5,
)

FINE_TUNE = Plan(
    epochs=40,
    patience=6,
    augmentation=Augmentation(
        flip=0.5,
        rotation=90,
        crop_scale=(0.75, 1.0),
        crop_ratio=(0.9, 1.1),
        brightness=0.3,
        contrast=0.3,
        saturation=0.2,
        hue=0.05,
        greyscale=0.05,
        autocontrast=0.25,
        sharpen=0.25,
        erase=0.2,
    ),
    schedule="warm-up-cosine",
    warm_up=5 / 40,
    final_rate=1e-7,
    weight_decay=2e-4,
)


def continued(plan: AnyRegime) -> AnyRegime:
    """The shorter plan for a network that starts from its last version.

    It always warms up: the optimiser is new, and full rates at once would undo what was learnt.
    """
    return replace(
        plan,
        epochs=math.ceil(plan.epochs / 4),
        patience=math.ceil(plan.patience / 2),
        settling_steps=plan.settling_steps // 2,
        schedule="warm-up-cosine",
        warm_up=0.1,
    )


def topped_up(plan: Plan, fresh_steps: int, classes: int) -> Plan:
    """`continued`, on a budget of steps that follows from what training afresh took.

    It runs to its end, since the gain comes as the rates fall. Mixing pays only in long runs.
    """
    steps = min(fresh_steps - 1, max(FEWEST_STEPS_TO_CONTINUE, fresh_steps // TOP_UP_SHARE))
    epochs = max(1, min(TOP_UP_EPOCHS, steps))
    draws = max(1, steps // epochs * plan.batch_size // classes)
    short = replace(continued(plan), epochs=epochs, patience=epochs, draws_per_class=draws)
    return replace(short, cutmix=0, mixup=0)


def draws_an_epoch(plan: Plan, photos: int, classes: int) -> int:
    """By default a photo is drawn about as often as in the paper, up to its 500 a class."""
    if plan.draws_per_class is not None:
        return plan.draws_per_class * classes
    wanted = max(round(PAPER_DRAWS_PER_PHOTO * photos), FEWEST_STEPS_AN_EPOCH * plan.batch_size)
    return min(wanted, PAPER_DRAWS_PER_CLASS * classes)
