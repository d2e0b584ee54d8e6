"""What the studies find, as plain rows that `asdict` turns into JSON. Imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from petri_core.promotion.metrics import f1_of_tally

PARTS = ("training", "validation", "test")
PAPER_F1 = {"baseline": 0.82, "balanced": 0.76, "merged": 0.92, "converted": 0.91}
"""The paper's validation F1 on the MicrobIA set, by study."""


@dataclass(frozen=True, kw_only=True)
class ClassRow:
    name: str
    segments: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True, kw_only=True)
class Row:
    """One network on one part. Precision, recall and F1 are weighted by the classes' sizes."""

    study: str
    """A key of `PAPER_F1`."""
    seed: int
    part: str
    """One of `PARTS`. Validation chooses the epoch, so only the test part is untouched."""
    epochs: int
    segments: int
    precision: float
    recall: float
    f1: float
    accuracy: float
    neighbouring: float | None
    """Of the errors, the share that take a cluster for one colony more or less. None if no errors.

    A colony taken for an outlier, or the reverse, is not among them.
    """
    classes: list[ClassRow]
    confusion: list[list[int]]
    """True classes down and answers across, in the order of `classes`."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    """A study's means over its seeds."""

    study: str
    runs: int
    precision: float
    recall: float
    f1: float
    f1_deviation: float
    accuracy: float
    neighbouring: float | None
    paper_f1: float


def score(
    study: str, seed: int, part: str, epochs: int, names: Sequence[str], confusion: NDArray[np.int_]
) -> Row:
    hits, answers, cases = np.diag(confusion), confusion.sum(axis=0), confusion.sum(axis=1)
    precision, recall = hits / answers.clip(min=1), hits / cases.clip(min=1)
    f1 = f1_of_tally(np.stack([hits, answers, cases.clip(min=1)]))
    total, errors = int(cases.sum()), int(cases.sum() - hits.sum())
    one_off = int(np.trace(confusion[1:, 1:], 1) + np.trace(confusion[1:, 1:], -1))
    columns = (values.tolist() for values in (cases, precision, recall, f1))
    return Row(
        study=study,
        seed=seed,
        part=part,
        epochs=epochs,
        segments=total,
        precision=float(precision @ cases / total),
        recall=float(recall @ cases / total),
        f1=float(f1 @ cases / total),
        accuracy=1 - errors / total,
        neighbouring=one_off / errors if errors else None,
        classes=[
            ClassRow(name=name, segments=size, precision=p, recall=r, f1=f)
            for name, size, p, r, f in zip(names, *columns, strict=True)
        ],
        confusion=confusion.tolist(),
    )


def summarise(rows: Sequence[Row], part: str = "validation") -> list[Summary]:
    summaries = []
    for study in dict.fromkeys(row.study for row in rows):
        runs = [row for row in rows if (row.study, row.part) == (study, part)]
        near = [row.neighbouring for row in runs if row.neighbouring is not None]
        means = {
            name: float(np.mean([getattr(row, name) for row in runs]))
            for name in ("precision", "recall", "f1", "accuracy")
        }
        summaries.append(
            Summary(
                study=study,
                runs=len(runs),
                f1_deviation=float(np.std([row.f1 for row in runs])),
                neighbouring=float(np.mean(near)) if near else None,
                paper_f1=PAPER_F1[study],
                **means,
            )
        )
    return summaries
