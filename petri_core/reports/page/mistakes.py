"""Figures of any classifier's answers, on plates or on segments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import confusion_matrix

from petri_core.promotion.metrics import Floats
from petri_core.reports.page.blocks import Card, Cell, Figure, Gallery, Grid, Plots, Text
from petri_core.reports.page.plots import BLUE, GREY, chart, finished
from petri_core.scoring.trust import interval
from petri_core.text import counted, listed
from petri_core.turns import in_turns

SHOWN = 12
# Above so many classes, columns are headed by numbers alone.
NAMED_COLUMNS, NAMED_LENGTH = 7, 12
FIT_A_PHONE = 8
BINS = (0, 0.5, 0.7, 0.9, 0.97, 1)

Facts = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Trial:
    """One entry for each photo."""

    noun: str
    classes: Sequence[str]
    truth: Sequence[str]
    said: Sequence[str]
    weights: Floats
    first: int = 1
    """The number that figures give the first class."""

    @property
    def wrong(self) -> list[int]:
        return [row for row, true in enumerate(self.truth) if self.said[row] != true]

    def matrix(self) -> Floats:
        """(true, answered), in plates."""
        counts: Floats = confusion_matrix(
            self.truth, self.said, labels=self.classes, sample_weight=self.weights
        )
        return counts


def confusion(trial: Trial) -> Figure:
    counts, classes = trial.matrix(), trial.classes
    named = len(classes) <= NAMED_COLUMNS and max(map(len, classes)) <= NAMED_LENGTH
    rows = [
        [
            name if named else f"{row + trial.first}. {name}",
            *(
                Cell(_percent(count / total), count / total, wrong=column != row)
                if count or column == row
                else ""
                for column, count in enumerate(counts[row])
            ),
            f"{total:,.0f}",
        ]
        for row, name in enumerate(classes)
        if (total := counts[row].sum())
    ]
    columns = classes if named else [str(number + trial.first) for number in range(len(classes))]
    header = ["True class", *columns, f"{trial.noun.capitalize()}s"]
    off = counts * (1 - np.eye(len(classes)))
    worst = [divmod(int(at), len(classes)) for at in np.argsort(-off, None, kind="stable")[:3]]
    commonest = [
        f"{classes[true]} taken for {classes[said]} "
        f"({round(off[true, said], 1):g} of {counts[true].sum():,.0f})"
        for true, said in worst
        if off[true, said]
    ]
    return Figure(
        f"Each row is one true class, and shows what percentage of its {trial.noun}s got each "
        "answer. The outlined blue diagonal is right; every orange cell is a mistake.",
        [
            Text(f"Commonest mistakes: {listed(commonest)}." if commonest else "No mistakes."),
            *([_digest(trial, counts, off)] if len(classes) > FIT_A_PHONE and commonest else []),
            Grid(header, rows, "matrix", "The model's answer" + ", by class number" * (not named)),
        ],
    )


def _digest(trial: Trial, counts: Floats, off: Floats) -> Grid:
    """Of the classes with mistakes. A phone shows only a corner of the matrix at a time."""
    rows = [
        [
            trial.classes[row],
            f"{_percent(counts[row, row] / counts[row].sum())}%",
            trial.classes[off[row].argmax()],
        ]
        for row in np.flatnonzero(off.any(axis=1)).tolist()
    ]
    return Grid(["Class", "Right", "Most often taken for"], rows, "digest")


def mistakes(
    trial: Trial, chances: Sequence[Mapping[str, float]], card: Callable[[int, Facts], Card]
) -> Figure:
    if not (wrong := trial.wrong):
        return Figure(f"It got all {counted(len(trial.truth), trial.noun)} right.")
    wrong.sort(key=lambda row: -chances[row][trial.said[row]])
    cards = []
    for row in varied(wrong, trial.truth):
        true, said = trial.truth[row], trial.said[row]
        facts = [
            (f"Label ({_percent(chances[row].get(true, 0))}%)", true),
            (f"Answer ({_percent(chances[row][said])}%)", said),
        ]
        cards.append(card(row, facts))
    some = f"{len(cards)} of its" if len(cards) < len(wrong) else "Its"
    return Figure(
        f"{some} {counted(len(wrong), 'mistake')}, the surest of each class first, "
        "with the probability that it gave the label and its own answer. Where it is sure and you "
        "agree with it, the label is the mistake.",
        [Gallery(cards)],
    )


def calibration(trial: Trial, chances: Sequence[Mapping[str, float]]) -> Figure:
    sure = np.array([chance[said] for chance, said in zip(chances, trial.said, strict=True)])
    right = np.array(trial.truth) == np.array(trial.said)
    bins = np.digitize(sure, BINS[1:-1])
    rows, points = [], []
    for number in np.unique(bins):
        weights = trial.weights * (bins == number)
        size = weights.sum()
        claimed, true = weights @ sure / size, weights @ right / size
        low, high = interval(true * size, size)
        points.append([claimed, true, max(true - low, 0), max(high - true, 0)])
        band = f"{100 * BINS[number]:.0f} to {BINS[number + 1]:.0%}"
        rows.append([band, f"{round(size, 1):g}", f"{claimed:.0%}", f"{true:.0%}"])
    x, y, *reach = 100 * np.array(points).T
    with chart("How sure it was (%)", "How often it was right (%)") as axes:
        axes.plot([0, 100], [0, 100], "--", color=GREY, label="As sure as it should be")
        axes.errorbar(x, y, reach, fmt="o", color=BLUE, capsize=3, label="This model")
        plot = finished(axes, "How often it was right against how sure it was; see the table.")
    header = ["Confidence", f"{trial.noun.capitalize()}s", "It claimed", "It was right"]
    return Figure(
        "Of the answers given with 80% confidence, about 80% should be right. Points well below "
        "the dashed line mean that it is too sure of itself. Whiskers show the room for chance.",
        [Plots([plot]), Grid(header, rows)],
    )


def varied(rows: Sequence[int], labels: Sequence[str], most: int = SHOWN) -> list[int]:
    """The first of `rows`, with the classes taking turns."""
    return in_turns(rows, labels.__getitem__)[:most]


def _percent(share: float) -> str:
    return "<1" if 0 < share < 0.005 else f"{min(100 * share, 99 + (share > 0.9999)):.0f}"
