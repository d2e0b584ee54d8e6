"""A round of scoring, the same from a flow and from a command."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import func, select

from petri_core.intake.catalogue import take_in
from petri_core.lab import Lab
from petri_core.promotion.registry import reign
from petri_core.reports.account import Account
from petri_core.reports.counts import write_counts
from petri_core.reports.results import write_results
from petri_core.reports.runs import scoring_account
from petri_core.scoring.backlog import Backlog
from petri_core.scoring.batch import LABELS, queue_all, score_due
from petri_core.scoring.counts import count_due, counts_backlog, queue_all_counts
from petri_core.storage.tables import ColonyCount, Prediction

Step = Callable[[Callable[..., Any]], Callable[..., Any]]


def score_round(
    lab: Lab,
    everything: bool,
    step: Step = lambda work: work,
    call_helpers: Callable[[int], None] | None = None,
) -> Account:
    """`step` lets a flow show each part as a task. `call_helpers` is told how many photos wait."""
    intake = step(take_in)(lab)
    if everything:
        step(queue_all)(lab)
        step(queue_all_counts)(lab)
    waiting, last_label, last_count = step(size_up)(lab)
    if call_helpers:
        call_helpers(waiting)
    scoring, counting = step(score_due)(lab, last_label), step(count_due)(lab, last_count)
    sheets = [*step(write_results)(lab), *step(write_counts)(lab)]
    return scoring_account(intake, scoring, counting, sheets)


def size_up(lab: Lab) -> tuple[int, int, int]:
    """How many answers are due, and the newest id in the log of labels and in that of counts."""
    waiting = sum(b.size(lab) for b in _backlogs(lab) if reign(lab, b.task).model)
    with lab.db.reading() as session:
        label, count = (session.scalar(select(func.max(t.id))) for t in (Prediction, ColonyCount))
    return waiting, label or 0, count or 0


def help_to_score(lab: Lab) -> None:
    for backlog in _backlogs(lab):
        backlog.clear(lab, lead=False)


def _backlogs(lab: Lab) -> list[Backlog]:
    return [LABELS, counts_backlog(lab.settings)]
