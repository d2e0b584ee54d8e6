"""Shares a large backlog among the workers of the `cpu` pool."""

import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Literal

import httpx
from prefect import flow, get_client
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound

from petri_core.candidates.preparing import prepare
from petri_core.fingerprint import fingerprint
from petri_core.lab import Lab, open_lab
from petri_core.reports.account import Account
from petri_core.scoring.round import help_to_score
from petri_core.text import counted
from petri_flows.remote import live_workers
from petri_flows.steps import accounted, in_prefect, step

log = logging.getLogger(__name__)

Work = Literal["prepare", "score"]
# A run takes some seconds to start, and a model some more to load.
WORTH_HELP = 256
# Prefect cannot send a run to a given worker, so one that lands on a busy one is sent off again.
TRIES = 8


@flow(name="lend-a-hand", flow_run_name="help to {work}")
@accounted
def lend_a_hand(work: Work = "score", models: list[str] = [], tries: int = 1) -> Account:  # noqa: B006
    """Shares a large backlog. `retrain` and `score` start this; there is no need to run it by hand.

    Args:
        work: Which backlog.
        models: Those that the photos are prepared for.
        tries: How many workers it may try before it finds one that is free.
    """
    lab = step(open_lab)()
    with _these_cores(lab) as free:
        if free and work == "score":
            step(help_to_score)(lab)
        elif free:
            step(prepare)(lab, models, lead=False)
    if free:
        return Account(f"Helped to {work} until no share was left.")
    if tries > 1:
        _send(work, models, tries - 1)
    return Account("This worker is busy with the backlog already.", idle=True)


@contextmanager
def helpers(
    lab: Lab, work: Work, models: Sequence[str] = ()
) -> Iterator[Callable[[int], None] | None]:
    """For the run that leads: gives the function to call with the size of its backlog."""
    if not in_prefect():
        yield None
        return
    with _these_cores(lab):
        yield partial(_call, lab, work, models)


def _call(lab: Lab, work: Work, models: Sequence[str], waiting: int) -> None:
    if waiting < WORTH_HELP:
        return
    # The run that leads needs none of them, so it goes on if the server does not answer.
    with suppress(httpx.HTTPError, ObjectNotFound), get_client(sync_client=True) as client:
        runs = lab.settings.backlog_runs or live_workers(client, "cpu")
        if wanted := min(runs - 1, waiting // WORTH_HELP):
            log.info(f"Sharing {counted(waiting, 'photo')} with {counted(wanted, 'other run')}.")
        for _ in range(wanted):
            _send(work, models, TRIES)


def _send(work: Work, models: Sequence[str], tries: int) -> None:
    parameters = {"work": work, "models": list(models), "tries": tries}
    run_deployment("lend-a-hand/lend-a-hand", None, parameters, timeout=0, as_subflow=False)


def _these_cores(lab: Lab) -> AbstractContextManager[bool]:
    """One run keeps all the cores that it may use busy, so a second on them would gain nothing."""
    cores = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
    return lab.db.lock(f"cores-{fingerprint(socket.gethostname(), cores)}", wait=False)
