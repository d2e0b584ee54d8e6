"""Starts a deployment's run on the server, and follows it to its end."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import (
    FlowRunFilter,
    FlowRunFilterParentFlowRunId,
    LogFilter,
    LogFilterFlowRunId,
)
from prefect.client.schemas.objects import FlowRun, State, WorkerStatus
from prefect.client.schemas.sorting import LogSort
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled

from petri_core.errors import PetriError, UnavailableError

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5


@contextmanager
def connected(address: str) -> Iterator[SyncPrefectClient]:
    """Explains what goes wrong with the server, for a command's user."""
    try:
        with get_client(sync_client=True) as client:
            yield client
    except ObjectNotFound:
        raise PetriError(
            f"The server at {address} lacks petri's flows. Run `petri deploy`."
        ) from None
    except (httpx.HTTPError, RuntimeError) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__  # a timeout may say nothing
        raise UnavailableError(
            f"The Prefect server at {address} cannot be used ({cause}). "
            "Check that it is running, and its login in PREFECT_API_AUTH_STRING."
        ) from None


def live_workers(client: SyncPrefectClient, pool: str) -> int:
    return sum(w.status == WorkerStatus.ONLINE for w in client.read_workers_for_work_pool(pool))


def run_and_wait(address: str, name: str, wait_minutes: float, **parameters: Any) -> State[Any]:
    """Passes on what petri logs in the run and in the runs that it starts."""
    with connected(address) as client:
        deployment = client.read_deployment_by_name(f"{name}/{name}")
        run = client.create_flow_run_from_deployment(deployment.id, parameters=parameters)
        log.info(f"Running at {address}/v2/runs/flow-run/{run.id}")
        started, shown = time.monotonic(), set()
        while True:
            time.sleep(POLL_SECONDS)
            state = client.read_flow_run(run.id).state
            for line in _lines(client, run):
                if line.id not in shown and line.name.startswith("petri_"):
                    shown.add(line.id)
                    log.log(line.level, line.message)
            if state and state.is_final():
                return state
            late = time.monotonic() - started > wait_minutes * 60
            if state and state.is_scheduled() and late and not live_workers(client, "cpu"):
                why = "The cpu pool has no live worker. Start one with `petri worker cpu`."
                client.set_flow_run_state(run.id, Cancelled(message=why))


def _lines(client: SyncPrefectClient, run: FlowRun) -> list[Any]:
    children = client.read_flow_runs(
        flow_run_filter=FlowRunFilter(
            parent_flow_run_id=FlowRunFilterParentFlowRunId(any_=[run.id])
        )
    )
    ids = [run.id, *(child.id for child in children)]
    newest = client.read_logs(
        LogFilter(flow_run_id=LogFilterFlowRunId(any_=ids)), sort=LogSort.TIMESTAMP_DESC, limit=50
    )
    return newest[::-1]
