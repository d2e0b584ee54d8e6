"""Hands a night's orders to the `gpu` pool, and sees each to its end."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any
from uuid import UUID

import httpx
from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Cancelling

from petri_core.candidates.orders import Candidate, Order, trained
from petri_core.lab import Lab
from petri_flows.remote import live_workers
from petri_flows.steps import in_prefect, run_within, step

log = logging.getLogger(__name__)

POLL_SECONDS = 1


def fill_orders(lab: Lab, train: Flow[..., Any], orders: Sequence[Order]) -> list[Candidate]:
    """One order's failure stops no other."""
    if in_prefect():
        endings = step(train_on_gpu_pool)(lab, orders)
    else:
        endings = [run_within(train, order=order).headline for order in orders]
    return step(collect_candidates)(lab, orders, endings)


def collect_candidates(
    lab: Lab, orders: Sequence[Order], endings: Sequence[str]
) -> list[Candidate]:
    # The registry says what was trained. A run's state can be wrong either way after a kill.
    return [
        Candidate(order.model, model, trained_now=True)
        if (model := trained(lab, order))
        else Candidate(order.model, failure=ending)
        for order, ending in zip(orders, endings, strict=True)
    ]


def train_on_gpu_pool(lab: Lab, orders: Sequence[Order]) -> list[str]:
    """Returns how each run ended."""
    runs: list[UUID] = []
    endings: dict[UUID, str] = {}
    with get_client(sync_client=True) as client:
        try:
            for order in orders:
                parameters, name = {"order": asdict(order)}, f"train {order.model}"
                run: Any = run_deployment(
                    "train/train", None, parameters, flow_run_name=name, timeout=0
                )
                runs.append(run.id)
            watch = _Watch(client, lab.settings.worker_wait_minutes)
            while waiting := [run_id for run_id in runs if run_id not in endings]:
                time.sleep(POLL_SECONDS)
                for run_id in waiting:
                    if ending := watch.ending(run_id):
                        endings[run_id] = ending
        finally:
            for run_id in set(runs) - set(endings):
                with suppress(httpx.HTTPError):
                    state = client.read_flow_run(run_id).state
                    if state and not state.is_final():
                        stop = Cancelled if state.is_scheduled() else Cancelling
                        client.set_flow_run_state(run_id, stop(message="Its retrain has ended."))
    return [endings[run_id] for run_id in runs]


class _Watch:
    """A run whose worker is gone would wait for ever. Once it runs, its heartbeat is watched."""

    def __init__(self, client: SyncPrefectClient, wait_minutes: float) -> None:
        self._client, self._wait_minutes = client, wait_minutes
        self._last_hope: dict[UUID, float] = {}

    def ending(self, run_id: UUID) -> str | None:
        try:
            return self._ending(run_id)
        except httpx.HTTPError:
            log.warning("The Prefect server does not answer. Training goes on meanwhile.")
            self._last_hope.clear()
            return None

    def _ending(self, run_id: UUID) -> str | None:
        try:
            state = self._client.read_flow_run(run_id).state
        except ObjectNotFound:
            return "Its run was deleted."
        if state is None or state.is_final():
            return (state and state.message) or "Its run was stopped."
        queued = state.is_scheduled() and live_workers(self._client, "gpu")
        if state.is_running() or queued or run_id not in self._last_hope:
            self._last_hope[run_id] = time.monotonic()
        if time.monotonic() - self._last_hope[run_id] < self._wait_minutes * 60:
            return None
        why = (
            f"No worker of the gpu pool took it up within {self._wait_minutes:g} minutes. "
            "Start one, then run `retrain` again."
        )
        self._client.set_flow_run_state(run_id, Cancelled(message=why), force=True)
        return why
