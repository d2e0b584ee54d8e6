"""The first screen: four questions, answered in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from petri_core.candidates.job import plates_of, weights_of
from petri_core.promotion.rules import GateRules
from petri_core.reports.page.facts import Night, labels_of
from petri_core.reports.page.ranges import macro_f1_range, mean_range
from petri_core.reports.page.scores import f1_by_class, plate_gains, plate_scores, shifts
from petri_core.reports.page.steps import Step
from petri_core.storage.tables import Decision, Model
from petri_core.tasks import METRICS
from petri_core.text import counted

MOST_CHIPS, MOST_STEPS = 3, 3
SCALES = {
    "classify": "The score counts all classes alike, and 1 is perfect",
    "dish": "Overlap with your outlines, where 1 is perfect",
    "count": "Colonies off on average, where 0 is perfect",
}


@dataclass(frozen=True)
class Gauge:
    name: str
    value: str
    range: str
    places: Sequence[float]
    """Of its low end, its value and its high end, from 0 to 1."""
    new: bool


@dataclass(frozen=True)
class Chips:
    title: str
    mark: str
    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Reply:
    question: str
    answer: str
    detail: str = ""
    anchor: str = ""
    gauges: Sequence[Gauge] = ()
    chips: Sequence[Chips] = ()
    steps: Sequence[Step] = ()
    small_print: str = ""
    """Left out where the screen is narrow, so it must stand further down too."""


def promotion(night: Night) -> Reply:
    question, current, decision = "Was a new model promoted?", night.reign.version, night.decision
    if night.promoted and decision:
        answer = f"Yes. {decision.challenger} is now in use."
    else:
        answer = f"No. {current} stays in use." if current else "No. There is no model in use yet."
    if shortfall := night.snapshot.shortfall():
        why = f"Nothing could be trained. {shortfall}"
    elif night.account.failed:
        why = "Every candidate failed to train."
    elif decision:
        why = _why(night, decision)
    elif not night.candidates:
        why = "Nothing was trained. Counts can test a model; it takes boxes or points to teach one."
    else:
        why = "No other candidate did better on the validation plates."
    return Reply(question, answer, why, small_print=decision.reason if decision else "")


def _why(night: Night, decision: Decision) -> str:
    numbers, plates = decision.numbers, counted(len(set(plates_of(night.held_out))), "plate")
    lucky = numbers.get("p", 1) > GateRules.max_p
    if decision.refused:
        return "The challenger might have won, but a safety check stopped it."
    if not night.duel:
        if lucky:
            return f"On {plates} that it never saw, it is not yet shown to beat guessing."
        if night.promoted:
            return f"It does better than guessing on {plates} that it never saw."
        return decision.reason
    lead = _lead(night, *night.duel)
    if night.promoted and (new := numbers.get("new_classes")):
        return f"It knows {counted(len(new), 'class')} more, and does no worse overall."
    if lead <= 0:
        how = "worse" if lead and not lucky else "no better"
        return f"The challenger did {how} on {plates} that neither saw."
    if night.promoted:
        luck = (
            "which your settings accept, luck or not" if lucky else "which is unlikely to be luck"
        )
        return f"It beat the old one on {plates} that neither saw, {luck}."
    if numbers["p"] > night.lab.settings.gate.max_p and "new_classes" not in numbers:
        return "The challenger did better, but by so little that it could be luck."
    if night.reign.pinned:
        return "The challenger did better, but the model in use is pinned."
    return decision.reason


def _lead(night: Night, champion: Model, challenger: Model) -> float:
    gain = night.scores[challenger.version].value - night.scores[champion.version].value
    return round(gain * METRICS[night.task].sign, 9)


def standing(night: Night) -> Reply:
    question = "How does the challenger compare?" if night.duel else "How good is it?"
    models = [model for model in (night.champion, night.challenger) if model]
    if not models:
        return Reply(question, "Nothing could be measured.")
    digits = 1 if night.task == "count" else 3
    values = [night.scores[model.version].value for model in models]
    ranges = [_range(night, model) for model in models]
    ends = [*values, *(end for ends in ranges for end in ends or ())]
    room = 0.15 * np.ptp(ends) or 1
    axis = [min(ends) - room, max(ends) + room] if night.duel else [0, max(1, *ends)]
    gauges = []
    for model, value, known in zip(models, values, ranges, strict=True):
        low, high = known or (value, value)
        text = f"{low:.{min(digits, 2)}f}–{high:.{min(digits, 2)}f}" if known else "unknown"
        places = np.interp([low, value, high], axis, [0, 1]).tolist()
        name = night.role(model).capitalize()
        gauges.append(Gauge(name, f"{value:.{digits}f}", text, places, model is night.challenger))
    detail = f"{SCALES[night.task]}. Bars show the likely range."
    if not night.duel:
        answer = f"It overlaps your outlines by {values[0]:.1%}."
        if night.task == "count":
            answer = f"It is {values[0]:.1f} colonies off on average."
        if night.task == "classify":
            right = np.array(night.answers(models[0])) == labels_of(night.held_out)
            share = np.average(right, weights=weights_of(night.held_out))
            answer = f"{int(100 * share + 1e-9)}% of plates right; it scores {values[0]:.2f}."
        return Reply(question, answer, detail, gauges=gauges)
    lead = _lead(night, *night.duel)
    p = night.decision.numbers.get("p") if night.decision else None
    gap = abs(round(values[0], digits) - round(values[1], digits))
    size = f"{gap:.{digits}f}{' colonies' * (night.task == 'count')}" if gap else "a hair"
    answer = f"{'Better' if lead > 0 else 'Worse'} by {size}." if lead else "They tie."
    if lead and p is not None:
        # On two or three plates even a rout has a large p.
        apart = lead < 0 and max(g.places[0] for g in gauges) > min(g.places[2] for g in gauges)
        if p > GateRules.max_p and not apart:
            answer = f"{answer[:-1]}, which could be luck."
        times = counted(round(100 * p), "time") if p >= 0.01 else "less than once"
        detail += f" Luck alone gives such a gap {times} in 100."
    return Reply(question, answer, detail, "duel", gauges)


def _range(night: Night, model: Model) -> tuple[float, float] | None:
    plates = plates_of(night.held_out)
    if night.task == "classify":
        return macro_f1_range(night.scores[model.version].value, labels_of(night.held_out), plates)
    ends = mean_range(plate_scores(night, model), plates)
    return (ends[0], min(ends[1], 1)) if ends and night.task == "dish" else ends


def changes(night: Night) -> Reply:
    things = "classes" if night.task == "classify" else "plates"
    question = f"Which {things} got better or worse?"
    if night.duel and night.task != "classify":
        return Reply(question, _tally(plate_gains(night).tolist()), "Under the challenger.", "duel")
    if night.duel:
        rows = shifts(night)
        better = [(row.name, f"+{row.gain:.2f}") for row in rows if row.gain > 0]
        worse = [(row.name, f"−{-row.gain:.2f}") for row in rows[::-1] if row.gain < 0]
        chips = [Chips("Better", "▲", better[:MOST_CHIPS]), Chips("Worse", "▼", worse[:MOST_CHIPS])]
        answer = _tally([row.gain for row in rows])
        return Reply(question, answer, anchor="duel", chips=[c for c in chips if c.items])
    if not night.models or night.task != "classify":
        return Reply(question, "There are no two models to compare.")
    f1 = f1_by_class(night, night.models[0])
    ranked = [(name, f"{f1[name]:.2f}") for name in sorted(f1, key=f1.__getitem__)]
    shown = min(MOST_CHIPS, len(ranked) // 2)
    chips = [Chips("Best", "▲", ranked[::-1][:shown]), Chips("Weakest", "▼", ranked[:shown])]
    answer = "None changed." if night.champion else "No earlier model to compare with."
    return Reply(
        question, answer, anchor="scores", chips=chips if len(set(f1.values())) > 1 else []
    )


def _tally(gains: Sequence[float]) -> str:
    better, worse = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    if not better + worse:
        return "None changed."
    return f"{better:,} better, {worse:,} worse, {len(gains) - better - worse:,} the same."


def next_steps(steps: Sequence[Step]) -> Reply:
    question = "What should we label or fix next?"
    if not steps:
        return Reply(question, "Nothing needs you.")
    more = len(steps) - MOST_STEPS
    detail = f"And {more} more." if more > 0 else ""
    return Reply(question, "", detail, "next", steps=steps[:MOST_STEPS])
