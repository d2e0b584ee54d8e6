"""Figures that set the night's models side by side."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from petri_core.candidates.job import weights_of
from petri_core.promotion.counts import count_errors
from petri_core.promotion.metrics import Floats, class_f1
from petri_core.reports.account import figure
from petri_core.reports.page.blocks import Cell, Figure, Gallery, Grid, Shift, Shifts, Text
from petri_core.reports.page.facts import Night, in_order, labels_of
from petri_core.reports.page.mistakes import SHOWN, varied
from petri_core.reports.page.plates import class_sizes
from petri_core.storage.tables import Model
from petri_core.tasks import METRICS
from petri_core.text import counted

MOST_ROWS = 12


def f1_by_class(night: Night, model: Model) -> dict[str, float]:
    return class_f1(labels_of(night.held_out), night.answers(model), weights_of(night.held_out))


def shifts(night: Night) -> list[Shift]:
    """Each class's F1 under the champion and the challenger, the greatest gain first."""
    if not night.duel:
        return []
    before, after = (f1_by_class(night, model) for model in night.duel)
    sizes = class_sizes(night.held_out)
    rows = [Shift(n, before[n], after[n], counted(sizes[n], "plate")) for n in in_order(after)]
    return sorted(rows, key=lambda row: -row.gain)


def class_changes(night: Night) -> Figure:
    rows, blocks = shifts(night), []
    if len(rows) > MOST_ROWS and (same := [row for row in rows if not row.gain]):
        rows = [row for row in rows if row.gain]
        blocks = [Text(f"Unchanged, and left out here: {counted(len(same), 'class')}.")]
    return Figure(
        "Each class's F1 on the held-out plates, from 0 to 1. In a class with only a few plates, "
        "one answer makes a large step, so weigh each change by the plates behind it.",
        [Shifts(rows), *blocks] if rows else blocks,
    )


def changed_plates(night: Night, right: Model, wrong: Model) -> Figure:
    """Those that one model gets right and the other does not."""
    truth, ours, theirs = labels_of(night.held_out), night.answers(right), night.answers(wrong)
    rows = [row for row, true in enumerate(truth) if ours[row] == true != theirs[row]]
    if not rows:
        return Figure("None.")
    loser = night.role(wrong)
    cards = [
        night.card(
            night.held_out[r], [("Label", truth[r]), (f"{loser.capitalize()} said", theirs[r])]
        )
        for r in varied(rows, truth)
    ]
    some = f" Here are {SHOWN}." if len(rows) > SHOWN else ""
    return Figure(
        f"{counted(len(rows), 'held-out photo')} that the {night.role(right)} gets right and the "
        f"{loser} gets wrong.{some}",
        [Gallery(cards)],
    )


def plate_scores(night: Night, model: Model) -> Sequence[float]:
    """For each held-out photo, its overlap or its error in colonies."""
    answers = night.answers(model)
    return answers if night.task == "dish" else count_errors(night.held_out, answers)


def plate_gains(night: Night) -> Floats:
    """What the challenger gains on each held-out photo, in overlap or in colonies."""
    before, after = (np.array(plate_scores(night, model), float) for model in night.duel or ())
    gains: Floats = ((after - before) * METRICS[night.task].sign).round(2)
    return gains


def moved_plates(night: Night) -> Figure:
    gains, counts = plate_gains(night), night.task == "count"
    most = [row for row in np.argsort(-np.abs(gains), kind="stable")[:MOST_ROWS] if gains[row]]
    if not most:
        return Figure("None.")
    columns = [[example.count for example in night.held_out]] * counts
    columns += [night.answers(model) for model in night.duel or ()]
    style = "," if counts else ".3f"
    rows = [
        [
            night.file(night.held_out[row]),
            *("too many" if said[row] is None else f"{said[row]:{style}}" for said in columns),
            "▲ better" if gains[row] > 0 else "▼ worse",
        ]
        for row in sorted(most, key=lambda row: -gains[row])
    ]
    header = ["Photo", *["Your count"] * counts, "Champion", "Challenger", "Change"]
    shown = "count" if counts else "overlap with your outline"
    return Figure(
        f"The held-out photos on which the two differ most, with each one's {shown}.",
        [Grid(header, rows)],
    )


def measures(night: Night) -> Grid:
    truth, weights = labels_of(night.held_out), weights_of(night.held_out)
    values = []
    for model in night.models:
        precision, recall, f1, plates = precision_recall_fscore_support(
            truth,
            night.answers(model),
            labels=sorted(set(truth)),
            sample_weight=weights,
            zero_division=0,
        )
        accuracy, weighted = (np.average(part, weights=plates) for part in (recall, f1))
        score = night.scores[model.version].value
        values.append([score, accuracy, precision.mean(), recall.mean(), weighted])
    table = np.round(values, 3)
    best = (table == table.max(axis=0)) & (table > table.min(axis=0))
    rows: list[list[Cell | str]] = [
        [
            night.titled(model),
            *(Cell(figure(value), best=top) for value, top in zip(row, tops, strict=True)),
            figure(model.validation_score),
        ]
        for model, row, tops in zip(night.models, table, best, strict=True)
    ]
    names = ["Score (macro F1)", "Accuracy", "Macro precision", "Macro recall", "Weighted F1"]
    return Grid(["Model", *names, "Validation score"], rows)


def all_measures(night: Night) -> Figure:
    if night.task != "classify":
        metric = METRICS[night.task]
        rows = [
            [
                night.titled(model),
                figure(night.scores[model.version].value),
                figure(model.validation_score),
            ]
            for model in night.models
        ]
        return Figure(
            f"Each one's {metric.name}: {'higher' if metric.sign > 0 else 'lower'} is better. "
            "The challenger is picked on the validation plates.",
            [Grid(["Model", "Held-out plates", "Validation plates"], rows)],
        )
    return Figure(
        "All run from 0 to 1 on the held-out plates, and the best of each is bold. The challenger "
        "is picked by the last column, from other plates, so another candidate may top the rest.",
        [measures(night)],
    )


def f1_heatmap(night: Night) -> Figure:
    scores, sizes = [f1_by_class(night, m) for m in night.models], class_sizes(night.held_out)
    rows: list[list[Cell | str]] = [
        [name, f"{sizes[name]:,}", *(Cell(f"{f1[name]:.2f}", f1[name]) for f1 in scores)]
        for name in in_order(sizes)
    ]
    return Figure(
        "Each model's F1 for each class; darker is better. A row that is pale all along is a hard "
        "class whichever model is used.",
        [Grid(["Class", "Held-out plates", *(model.version for model in night.models)], rows)],
    )
