"""From a model's opinion to the answer that people read, with the reasons to doubt it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from petri_core.intake.classes import ClassNames
from petri_core.scoring.reasons import review_reason


@dataclass(frozen=True)
class Opinion:
    probabilities: dict[str, float]
    """By the class names in the model's bundle."""
    novelty: float
    """Above 1, the photo is unlike anything in training."""
    fits_no_class: bool


@dataclass(frozen=True)
class Answer:
    label: str
    confidence: float
    probabilities: dict[str, float]
    novelty: float
    review_reason: str | None
    """Reasons joined by commas. None when it needs no review."""


def renamed(probabilities: dict[str, float], today: Callable[[str], str]) -> dict[str, float]:
    """Under today's class names. Classes that staff have merged add up."""
    merged: dict[str, float] = defaultdict(float)
    for name, probability in probabilities.items():
        merged[today(name)] += probability
    return {name: round(probability, 6) for name, probability in merged.items()}


def likeliest(probabilities: dict[str, float]) -> str:
    return max(probabilities, key=probabilities.__getitem__)


def answer(
    opinion: Opinion, names: ClassNames, flaws: Sequence[str], threshold: float | None
) -> Answer:
    """With no `threshold`, no confidence is known to be enough."""
    probabilities = renamed(opinion.probabilities, names.name)
    label = likeliest(probabilities)
    confidence = 0 if opinion.fits_no_class else probabilities[label]
    unsure = threshold is None or confidence < threshold
    reasons = review_reason(flaws, unsure=unsure, unfamiliar=opinion.novelty > 1)
    return Answer(label, probabilities[label], probabilities, round(opinion.novelty, 3), reasons)
