"""The nightly loop. Each docstring is the help that staff read in the Prefect UI."""

import logging
from collections.abc import Sequence
from typing import Literal

from prefect import flow
from prefect.runtime import flow_run

from petri_core.candidates import cards, lineup
from petri_core.candidates.candidate import prepare, train_candidate
from petri_core.candidates.orders import Candidate, Order, order_wave
from petri_core.intake.catalogue import take_in
from petri_core.intake.snapshot import Snapshot, freeze, load_snapshot
from petri_core.lab import Lab, open_lab
from petri_core.promotion.comparison import compare, promote_winner
from petri_core.promotion.evaluation import evaluate
from petri_core.reports.account import Account, figure
from petri_core.reports.night import METRIC_NAMES, night_account, record_night
from petri_core.reports.runs import scoring_account
from petri_core.scoring.batch import queue_all, score_due
from petri_flows import children
from petri_flows.steps import accounted, in_prefect, run_within, step

log = logging.getLogger(__name__)


@flow(flow_run_name="retrain {task}")
@accounted
def retrain(
    task: Literal["classify", "dish"] = "classify",
    models: list[str] = [],  # noqa: B006  Prefect's form needs a plain default
    from_scratch: bool = False,
) -> Account:
    """Learns from new labels, promotes the best model if it beats the champion, and scores.

    Args:
        task: `classify` trains the models that label plates. `dish` trains the one that finds the
            dish in a photo, from the outlines under outlines/.
        models: The models to train. Choose none for the lab's usual ones.
        from_scratch: Start from the beginning, not from each model's last version.
    """
    lab = step(open_lab)()
    card = cards.pool_has_card(lab) if in_prefect() else cards.has_card()
    chosen = lineup.choose(lab.settings, task, models, card=card)
    with lab.db.lock(f"retrain-{task}", wait=not _on_schedule()) as alone:
        if not alone:
            return Account("Another retrain is running, so this one was skipped.")
        intake = step(take_in)(lab)
        snapshot = step(freeze)(lab, task)
        comparison = None
        if not snapshot.shortfall():
            candidates = _train_all(lab, snapshot, chosen, from_scratch)
            comparison = step(compare)(lab, snapshot, candidates)
            step(promote_winner)(lab, comparison)
        account = then_score(night_account(lab, intake, snapshot, comparison))
        step(record_night)(lab, task, account)
    return account


def _train_all(
    lab: Lab, snapshot: Snapshot, chosen: Sequence[str], from_scratch: bool
) -> list[Candidate]:
    candidates: list[Candidate] = []
    for wave in lineup.waves(lab.settings, snapshot.task, chosen):
        orders, settled = order_wave(lab, snapshot, wave, chosen, candidates, from_scratch)
        candidates += settled
        if orders:
            step(prepare)(lab, snapshot, orders)
            candidates += children.fill_orders(lab, train, orders)
    by_name = {candidate.name: candidate for candidate in candidates}
    return [by_name[name] for name in chosen]


@flow(flow_run_name="train {order.model}")
@accounted
def train(order: Order) -> Account:
    """Trains one model. `retrain` starts this; there is no need to run it by hand.

    Args:
        order: What to train, and on which snapshot.
    """
    lab = step(open_lab)()
    with lab.db.lock(order.lock):
        card = cards.note_card(lab) if in_prefect() else cards.has_card()
        where = "a card" if card else "the processor, since there is no card"
        log.info(f"Training {order.model} on {where}.")
        model = step(train_candidate)(lab, order)
        held_out = step(evaluate)(lab, model, load_snapshot(lab, order.snapshot))
    start = f"continuing from {model.parent}" if model.parent else "from the start"
    return Account(
        f"{model.version} was trained {start} in {model.seconds:.0f} s, on {where}. "
        f"Its {METRIC_NAMES[model.task]} is {figure(model.validation_score) or 'unknown'} on "
        f"validation plates and {figure(held_out.value)} on held-out ones."
    )


@flow(flow_run_name="score")
@accounted
def score(everything: bool = False) -> Account:
    """Takes in new uploads, and has the champion score the photos under unlabelled/.

    Args:
        everything: Also score again the photos that have an answer already.
    """
    lab = step(open_lab)()
    with lab.db.lock("score", wait=not _on_schedule()) as alone:
        if not alone:
            return Account("Another run is scoring, so this one was skipped.")
        intake = step(take_in)(lab)
        if everything:
            step(queue_all)(lab)
        return scoring_account(intake, step(score_due)(lab))


def then_score(account: Account) -> Account:
    """Scoring follows whatever may have changed the champion. Its failure undoes none of that."""
    scoring = run_within(score)
    if scoring.failed:
        account.to_do.append(f"Scoring failed. {scoring.headline}")
    else:
        account.notes.append(scoring.headline)
    return account


def _on_schedule() -> bool:
    """A person's run waits its turn. Missed schedules arrive all at once, and need only one."""
    return in_prefect() and "auto-scheduled" in flow_run.tags
