"""Keeps Prefect's list of runs short, and free of runs that will never happen."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Crashed

from petri_core.storage.tables import now
from petri_flows.notices import IDLE, TAG

IDLE_RUNS_KEPT = timedelta(days=1)
RUNS_KEPT = timedelta(days=90)
LONGEST_START = timedelta(hours=1)
SCHEDULED = "auto-scheduled"


def on_schedule() -> bool:
    return SCHEDULED in flow_run.tags


def skip_missed_runs() -> None:
    """After an outage every missed run is due at once, and this one does the work of all."""
    missed = {"deployment_id": {"any_": [deployment.id]}, "tags": {"all_": [SCHEDULED]}}
    task = flow_run.parameters.get("task", "classify")
    skipped: Any = Cancelled(name="Skipped", message="It was missed; another run did its work.")
    with get_client(sync_client=True) as client:
        for run in _due_before(
            client, timedelta(), state={"type": {"any_": ["SCHEDULED"]}}, **missed
        ):
            if run.parameters.get("task", "classify") == task:  # each task has its own night
                client.set_flow_run_state(run.id, skipped)


def forget_old_runs() -> int:
    ours = {"all_": [TAG]}
    ended = {"type": {"any_": ["COMPLETED", "FAILED", "CANCELLED", "CRASHED"]}}
    with get_client(sync_client=True) as client:
        # A run that dies before its first heartbeat is seen by no automation.
        for run in _due_before(
            client, LONGEST_START, tags=ours, state={"type": {"any_": ["PENDING"]}}
        ):
            if run.state and now() - run.state.timestamp > LONGEST_START:
                client.set_flow_run_state(run.id, Crashed(message="It never started."))
        idle = {"name": {"any_": [IDLE, "Skipped"]}}
        old = _due_before(client, IDLE_RUNS_KEPT, tags=ours, state=idle)
        old += _due_before(client, RUNS_KEPT, tags=ours, state=ended)
        for run in old:
            with suppress(ObjectNotFound):
                its_own = ArtifactFilter.model_validate({"flow_run_id": {"any_": [run.id]}})
                for artifact in client.read_artifacts(artifact_filter=its_own):
                    client.delete_artifact(artifact.id)
                client.delete_flow_run(run.id)
    return len({run.id for run in old})


def _due_before(client: SyncPrefectClient, age: timedelta, **conditions: Any) -> list[FlowRun]:
    which = FlowRunFilter.model_validate(
        conditions | {"expected_start_time": {"before_": now() - age}}
    )
    runs: list[FlowRun] = []
    while page := client.read_flow_runs(flow_run_filter=which, offset=len(runs)):
        runs += page
    return runs
