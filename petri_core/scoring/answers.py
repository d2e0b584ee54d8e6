"""From probabilities to the answer that people read, with the reasons to doubt it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from petri_core.intake.classes import ClassNames
from petri_core.settings import Settings


@dataclass(frozen=True)
class Answer:
    label: str
    confidence: float
    probabilities: dict[str, float]
    review_reason: str | None
    """Reasons joined by commas. None when it needs no review."""


def renamed(probabilities: Iterable[tuple[str, float]], names: ClassNames) -> dict[str, float]:
    """Under today's class names. Classes that staff have merged add up."""
    merged: dict[str, float] = defaultdict(float)
    for name, probability in probabilities:
        merged[names.name(name)] += float(probability)
    return dict(merged)


def likeliest(probabilities: dict[str, float]) -> str:
    return max(probabilities, key=probabilities.__getitem__)


def answer(probabilities: dict[str, float], *, dish_found: bool, settings: Settings) -> Answer:
    label = likeliest(probabilities)
    rounded = {name: round(probability, 6) for name, probability in probabilities.items()}
    doubts = {"unsure": rounded[label] < settings.review_below, "no_dish": not dish_found}
    reasons = ",".join(reason for reason, holds in doubts.items() if holds)
    return Answer(label, rounded[label], rounded, reasons or None)
