"""A round of scoring, the same from a flow and from a command."""

from collections.abc import Callable
from typing import Any

from petri_core.intake.catalogue import take_in
from petri_core.lab import Lab
from petri_core.reports.account import Account
from petri_core.reports.counts import write_counts
from petri_core.reports.results import write_results
from petri_core.reports.runs import scoring_account
from petri_core.scoring.batch import queue_all, score_due
from petri_core.scoring.counts import count_due, queue_all_counts

Step = Callable[[Callable[..., Any]], Callable[..., Any]]


def score_round(lab: Lab, everything: bool, step: Step = lambda work: work) -> Account:
    """`step` lets a flow show each part as a task."""
    intake = step(take_in)(lab)
    if everything:
        step(queue_all)(lab)
        step(queue_all_counts)(lab)
    scoring, counting = step(score_due)(lab), step(count_due)(lab)
    sheets = [*step(write_results)(lab), *step(write_counts)(lab)]
    return scoring_account(intake, scoring, counting, sheets)
