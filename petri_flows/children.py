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
from prefect.states import Cancelled, Cancelling, Crashed

from petri_core.candidates.orders import Candidate, Order, trained
from petri_core.lab import Lab
from petri_flows.remote import has_live_worker
from petri_flows.steps import in_prefect, run_within, step

log = logging.getLogger(__name__)

POLL_SECONDS = 1
# A run holds its order's lock from just after it starts until just before it ends.
UNLOCKED_SECONDS = 120


def fill_orders(lab: Lab, train: Flow[..., Any], orders: Sequence[Order]) -> list[Candidate]:
    """One order's failure stops no other."""
    if in_prefect():
        endings = step(train_on_gpu_pool)(lab, orders)
    else:
        endings = [run_within(train, order=order).headline for order in orders]
    # The registry says what was trained. A run's state can be wrong either way after a kill.
    return [
        Candidate(order.model, model, trained_now=True)
        if (model := trained(lab, order))
        else Candidate(order.model, failure=ending)
        for order, ending in zip(orders, endings, strict=True)
    ]


def train_on_gpu_pool(lab: Lab, orders: Sequence[Order]) -> list[str]:
    """Returns how each run ended."""
    runs: dict[UUID, Order] = {}
    endings: dict[UUID, str] = {}
    with get_client(sync_client=True) as client:
        try:
            for order in orders:
                parameters, name = {"order": asdict(order)}, f"train {order.model}"
                run: Any = run_deployment(
                    "train/train", None, parameters, flow_run_name=name, timeout=0
                )
                runs[run.id] = order
            watch = _Watch(lab, client)
            while waiting := [run_id for run_id in runs if run_id not in endings]:
                time.sleep(POLL_SECONDS)
                for run_id in waiting:
                    if ending := watch.ending(run_id, runs[run_id]):
                        endings[run_id] = ending
        finally:
            for run_id in runs.keys() - endings.keys():
                with suppress(httpx.HTTPError):
                    state = client.read_flow_run(run_id).state
                    if state and not state.is_final():
                        stop = Cancelled if state.is_scheduled() else Cancelling
                        client.set_flow_run_state(run_id, stop(message="Its retrain has ended."))
    return [endings[run_id] for run_id in runs]


class _Watch:
    """Prefect shows a run as waiting or running for ever when its worker is gone."""

    def __init__(self, lab: Lab, client: SyncPrefectClient) -> None:
        self._lab, self._client = lab, client
        self._last_sign: dict[UUID, float] = {}

    def ending(self, run_id: UUID, order: Order) -> str | None:
        state = self._client.read_flow_run(run_id).state
        if state is None or state.is_final():
            return (state and state.message) or "Its run ended without a word."
        wait_minutes = self._lab.settings.worker_wait_minutes
        if state.is_scheduled():
            alive = has_live_worker(self._client, "gpu")
            patience, give_up = wait_minutes * 60, Cancelled
            why = f"The gpu pool had no live worker for {wait_minutes:g} minutes. Start one."
        else:
            with self._lab.db.lock(order.lock, wait=False) as free:
                alive = not free
            patience = (
                min(UNLOCKED_SECONDS, wait_minutes * 60)
                if state.is_running()
                else wait_minutes * 60
            )
            give_up = Crashed
            why = "Its run died with its worker. The next retrain goes on from its last checkpoint."
        if alive or run_id not in self._last_sign:
            self._last_sign[run_id] = time.monotonic()
        if time.monotonic() - self._last_sign[run_id] < patience:
            return None
        self._client.set_flow_run_state(run_id, give_up(message=why), force=True)
        return why
