"""Whether a challenger replaces the champion: pure functions of held-out answers."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petri_core.promotion.metrics import (
    Floats,
    class_f1,
    f1_of_tally,
    macro_f1,
    plate_weights,
    tally,
)
from petri_core.promotion.permutation import ROUNDING, by_plate, paired_test, shuffled_test
from petri_core.promotion.rules import GateRules
from petri_core.tasks import Metric
from petri_core.text import counted, listed


@dataclass(frozen=True)
class HeldOut:
    """One entry for each held-out photo."""

    labels: Sequence[str]
    plates: Sequence[str]


@dataclass(frozen=True)
class Answers:
    """A model's answer for each held-out photo, and the classes that it can answer."""

    labels: Sequence[str]
    classes: Collection[str]


@dataclass(frozen=True)
class Verdict:
    wins: bool
    reason: str
    numbers: dict[str, Any] = field(default_factory=dict)
    refused: bool = False
    """A guard stopped a challenger that would have won."""


@dataclass(frozen=True)
class _Duel:
    challenger: float
    champion: float
    p: float
    """The chance that luck alone would put whichever leads this far ahead."""

    @property
    def gain(self) -> float:
        gain = self.challenger - self.champion
        return gain if abs(gain) > ROUNDING else 0.0

    def __str__(self) -> str:
        return f"{self.challenger:.3f} against the champion's {self.champion:.3f}"


def judge_first(held_out: HeldOut, challenger: Answers, rules: GateRules) -> Verdict:
    """With no champion, the challenger has to beat shuffled labels."""
    score = macro_f1(held_out.labels, challenger.labels, plate_weights(held_out.plates))
    p = shuffled_test(held_out.labels, challenger.labels, held_out.plates)
    numbers = {"challenger": score, "p": p}
    result = f"Macro F1 is {score:.3f} on {_plates(held_out.plates)}"
    if p <= rules.max_p:
        beats = "beats" if p <= GateRules.max_p else "max_p lets pass against"
        return Verdict(True, f"{result}, which {beats} shuffled labels (p = {p:.3f}).", numbers)
    reason = (
        f"{result}, which shuffled labels could match (p = {p:.3f}). "
        "More labelled plates are needed before a first model can be trusted."
    )
    return Verdict(False, reason, numbers)


def judge(held_out: HeldOut, challenger: Answers, champion: Answers, rules: GateRules) -> Verdict:
    """Compare two classifiers on the same held-out photos."""
    overall = _macro_f1_duel(held_out, challenger, champion, np.full(len(held_out.labels), True))
    numbers: dict[str, Any] = vars(overall).copy()
    new = sorted(set(held_out.labels) & set(challenger.classes) - set(champion.classes))
    result = f"Macro F1 is {overall} on {_plates(held_out.plates)}"
    if new:
        worse = _worse_on_shared(held_out, challenger, champion, rules)
        numbers |= {"new_classes": new, "worse_on_shared_classes": worse and vars(worse)}
        knows = f"it knows {listed(new)}, which the champion does not"
        if worse and overall.gain >= 0:
            reason = (
                f"{result}, and {knows}; but it is worse on the classes that both know "
                f"({worse}, p = {worse.p:.3f}). Check the recent labels of those."
            )
            return Verdict(False, reason, numbers, refused=True)
        wins = overall.gain >= 0
        why = f", and {knows}." if wins else f": lower, although {knows}."
    else:
        wins, why = _outcome(overall, rules)
    losses = _class_losses(held_out, challenger, champion, rules) if wins else {}
    if losses:
        falls = listed([f"{name} falls by {loss:.2f}" for name, loss in losses.items()])
        reason = f"{result}, but the F1 of {falls}. Check the recent labels there."
        return Verdict(False, reason, numbers | {"class_losses": losses}, refused=True)
    return Verdict(wins, f"{result}{why}", numbers)


def judge_mean(
    metric: Metric,
    plates: Sequence[str],
    challenger: Sequence[float],
    champion: Sequence[float],
    rules: GateRules,
) -> Verdict:
    """Compare two models by the mean of a score, or of an error, for each photo."""
    weights = metric.sign * plate_weights(plates) / len(set(plates))
    ours, theirs = (by_plate(weights * np.asarray(s), plates) for s in (challenger, champion))
    duel = _duel(ours, theirs, lambda summed: summed)
    wins, why = _outcome(duel, rules, *(() if metric.sign > 0 else ("better", "worse")))
    shown = _Duel(abs(duel.challenger), abs(duel.champion), duel.p)
    name = metric.name[0].upper() + metric.name[1:]
    return Verdict(wins, f"{name} is {shown} on {_plates(plates)}{why}", vars(shown).copy())


def _outcome(
    duel: _Duel, rules: GateRules, better: str = "higher", worse: str = "lower"
) -> tuple[bool, str]:
    if duel.gain == 0:
        return False, ": a tie."
    if duel.gain < 0:
        return False, f": {worse}."
    if duel.p > rules.max_p:
        return False, f": {better}, but a gain this small could be luck (p = {duel.p:.3f})."
    kind = "is unlikely to be luck" if duel.p <= GateRules.max_p else "max_p lets pass"
    return True, f": a gain that {kind} (p = {duel.p:.3f})."


def _worse_on_shared(
    held_out: HeldOut, challenger: Answers, champion: Answers, rules: GateRules
) -> _Duel | None:
    """The duel on the classes that both know, if the challenger loses it beyond luck.

    Taking an old plate for a new class is a mistake that the champion cannot make, so a look-alike
    class would never get in. Such mistakes count only if they cost the old classes more than the
    champion's own do, which takes every new plate for an old one.
    """
    shared = list(set(held_out.labels) & set(challenger.classes) & set(champion.classes))
    weights = plate_weights(held_out.plates)
    ours, theirs = (class_f1(held_out.labels, a.labels, weights) for a in (challenger, champion))
    keep = np.isin(held_out.labels, shared)
    if sum(ours[name] - theirs[name] for name in shared) >= 0:
        keep &= np.isin(challenger.labels, list(champion.classes))
    if not keep.any():
        return None
    duel = _macro_f1_duel(held_out, challenger, champion, keep)
    return duel if duel.gain < 0 and duel.p <= rules.max_p else None


def _macro_f1_duel(
    held_out: HeldOut, challenger: Answers, champion: Answers, keep: NDArray[np.bool_]
) -> _Duel:
    """The duel on some of the photos."""
    truth, plates = np.asarray(held_out.labels)[keep], np.asarray(held_out.plates)[keep].tolist()
    weights = plate_weights(plates)
    ours, theirs = (
        by_plate(tally(truth, np.asarray(answers.labels)[keep], weights, np.unique(truth)), plates)
        for answers in (challenger, champion)
    )
    return _duel(ours, theirs, lambda summed: f1_of_tally(summed).mean(axis=-1))


def _duel(ours: Floats, theirs: Floats, score: Callable[[Floats], Floats]) -> _Duel:
    challenger, champion = float(score(ours.sum(axis=0))), float(score(theirs.sum(axis=0)))
    leader, other = (ours, theirs) if challenger >= champion else (theirs, ours)
    return _Duel(challenger, champion, paired_test(leader, other, score))


def _class_losses(
    held_out: HeldOut, challenger: Answers, champion: Answers, rules: GateRules
) -> dict[str, float]:
    weights = plate_weights(held_out.plates)
    ours = class_f1(held_out.labels, challenger.labels, weights)
    theirs = class_f1(held_out.labels, champion.labels, weights)
    plates = Counter(label for label, _ in set(zip(held_out.labels, held_out.plates, strict=True)))
    return {
        name: theirs[name] - ours[name]
        for name in ours
        if plates[name] >= rules.class_plates
        and theirs[name] - ours[name] > rules.max_class_loss + ROUNDING
    }


def _plates(plates: Sequence[str]) -> str:
    return counted(len(set(plates)), "held-out plate")
