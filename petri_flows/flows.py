"""The nightly loop. Each docstring is the help that staff read in the Prefect UI."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial

from prefect import flow

from petri_core.candidates import cards, lineup
from petri_core.candidates.candidate import train_candidate
from petri_core.candidates.orders import Candidate, Order, order_wave
from petri_core.candidates.preparing import prepare
from petri_core.candidates.usual import keep_choice, usual_models
from petri_core.intake.catalogue import Intake, take_in
from petri_core.intake.snapshot import Snapshot, current_examples, freeze, load_snapshot
from petri_core.lab import Lab, open_lab
from petri_core.promotion.comparison import compare, promote_winner
from petri_core.promotion.evaluation import evaluate
from petri_core.promotion.registry import tell_of_changes
from petri_core.reports import quiet
from petri_core.reports.account import Account, figure
from petri_core.reports.night import night_account, record_night, recording_failure
from petri_core.reports.page.publish import publish_report
from petri_core.review.joining import join_same_dishes
from petri_core.scoring.round import score_round, size_up
from petri_core.tasks import METRICS, Task
from petri_flows import children
from petri_flows.helping import helpers
from petri_flows.history import on_schedule, skip_missed_runs
from petri_flows.notices import tell, tell_retrained
from petri_flows.steps import accounted, in_prefect, run_within, step

log = logging.getLogger(__name__)


@flow(flow_run_name="retrain {task}")
@accounted
def retrain(
    task: Task = "classify",
    models: list[str] = [],  # noqa: B006  Prefect's form needs a plain default
    every_night: bool = False,
    from_scratch: bool = False,
) -> Account:
    """Learns from new labels, promotes the best model if it beats the champion, and scores.

    Args:
        task: Leave it at "classify" for the model that labels plates. "dish" trains the one that
            finds the dish in a photo, from the outlines under outlines/. "count" trains the one
            that counts colonies, from the boxes, points and segments under colonies/.
        models: The kinds of model to try. Leave it empty for the lab's usual ones. dinov2-probe
            and density take minutes; the others need a graphics card or many hours.
        every_night: Keep this choice of models for every night. With none chosen, nights go back
            to the default ones.
        from_scratch: Start from the beginning instead of from each model's last version. Slower,
            and seldom needed.
    """
    lab = step(open_lab)()
    card = cards.pool_has_card(lab) if in_prefect() else cards.has_card()
    wanted = models if models or every_night else usual_models(lab, task)
    chosen = lineup.choose(lab.settings, task, wanted, card=card)
    kept = [keep_choice(lab, task, models)] if every_night else []
    with lab.db.lock("pruning"):
        pass  # Pruning holds the night's lock, and must not be taken for another night.
    with turn(lab, f"retrain-{task}") as ours, recording_failure(lab, task):
        if not ours:
            return Account("Another retrain is running, so this one was skipped.", idle=True)
        intake = step(take_in)(lab)
        if not from_scratch and (same := step(quiet.recall)(lab, task, chosen, intake)):
            waiting, *_ = step(size_up)(lab)
            account = then_score(same) if waiting else same  # which would list the bucket again
        else:
            account = _learn(lab, task, chosen, from_scratch, intake)
        account.notes += kept
        step(record_night)(lab, task, account)
    if task == "classify" and not account.failed:
        tell_retrained()
    return account


def _learn(
    lab: Lab, task: Task, chosen: Sequence[str], from_scratch: bool, intake: Intake
) -> Account:
    if _is_unused(lab, task):
        return Account(f"There are no labels for the task {task} to learn from.", idle=True)
    if task == "classify":
        with helpers(lab, "prepare", chosen) as call_helpers:
            step(prepare)(lab, chosen, call_helpers)
    step(join_same_dishes)(lab)
    given = step(quiet.givens)(lab, task, chosen, intake)
    snapshot = step(freeze)(lab, task)
    comparison = None
    if not snapshot.shortfall():
        candidates = _train_all(lab, snapshot, list(filter(snapshot.teaches, chosen)), from_scratch)
        comparison = step(compare)(lab, snapshot, candidates)
        step(promote_winner)(lab, comparison)
    learnt = step(night_account)(lab, intake, snapshot, comparison)
    account = then_score(deepcopy(learnt))
    if not lab.settings.report or step(publish_report)(lab, account, snapshot, comparison):
        step(quiet.remember)(lab, given, learnt, comparison)
    return account


def _is_unused(lab: Lab, task: Task) -> bool:
    """A lab that only classifies, or only counts, is not asked every night for the other labels."""
    if not (in_prefect() and on_schedule() and (task == "count" or lab.settings.count_colonies)):
        return False
    with lab.db.reading() as session:
        return not current_examples(session, task)


def _train_all(
    lab: Lab, snapshot: Snapshot, chosen: Sequence[str], from_scratch: bool
) -> list[Candidate]:
    candidates: list[Candidate] = []
    for wave in lineup.waves(lab.settings, snapshot.task, chosen):
        orders, settled = step(order_wave)(lab, snapshot, wave, chosen, candidates, from_scratch)
        candidates += settled
        if orders:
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
        f"Its {METRICS[model.task].name} is {figure(model.validation_score) or 'unknown'} on "
        f"validation plates and {figure(held_out.value)} on held-out ones."
    )


@flow(flow_run_name="score")
@accounted
def score(everything: bool = False) -> Account:
    """Takes in new uploads, and has the champions score the photos under unlabelled/.

    Args:
        everything: Also score again the photos that have an answer already.
    """
    lab = step(open_lab)()
    with turn(lab, "score") as ours:
        if not ours:
            return Account("Another run is scoring, so this one was skipped.", idle=True)
        if in_prefect():
            tell_of_changes(lab, partial(tell, "the champion has changed", once=False))
        with helpers(lab, "score") as call_helpers:
            return score_round(lab, everything, step, call_helpers)


def then_score(account: Account) -> Account:
    """Scoring follows whatever may have changed the champion. Its failure undoes none of that."""
    scoring = run_within(score)
    if scoring.failed:
        account.alert(f"Scoring failed. {scoring.headline}")
    else:
        account.notes += [scoring.headline, *scoring.notes]
        account.to_do += [line for line in scoring.to_do if line not in account.to_do]
        account.to_tell += scoring.to_tell
    return account


@contextmanager
def turn(lab: Lab, lock: str) -> Iterator[bool]:
    """A person's run waits for its turn. A scheduled one does not, since the next will do."""
    scheduled = in_prefect() and on_schedule()
    if scheduled:
        skip_missed_runs()
    with lab.db.lock(lock, wait=not scheduled) as ours:
        yield ours
