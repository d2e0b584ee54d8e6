"""Registers the work pools and the deployments. Doing it again changes only what has changed."""

from contextlib import suppress
from typing import Any

from prefect import get_client
from prefect.client.schemas.actions import DeploymentUpdate, WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from petri_core.candidates.lineup import choose, specs
from petri_core.settings import Settings
from petri_core.tasks import TASKS
from petri_flows import explain, flows, helping, steering, upkeep
from petri_flows.notices import HEARTBEAT_SECONDS, TAG, register_automations
from petri_flows.schedules import schedules_of

POOLS = {
    "cpu": "Takes in photos, prepares them, compares models and scores.",
    "gpu": "Trains models. A worker with no card trains on its processor.",
}
FLOWS: list[Any] = [
    flows.retrain,
    flows.train,
    flows.score,
    helping.lend_a_hand,
    steering.promote,
    steering.rollback,
    steering.pin,
    steering.unpin,
    steering.correct_label,
    steering.rename_class,
    steering.exclude_photo,
    steering.separate_photo,
    steering.export_review,
    explain.explain,
    upkeep.tidy,
    upkeep.backup,
]
RUN_VARIABLES = {
    "PREFECT_LOGGING_EXTRA_LOGGERS": "petri_core,petri_flows",
    "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(HEARTBEAT_SECONDS),
}


def deploy(settings: Settings, *, scheduled: bool = True) -> None:
    for task in TASKS:
        choose(settings, task, [], card=False)  # a wrong name fails now, not at 02:00
    schedules = schedules_of(settings) if scheduled else {}
    with get_client(sync_client=True) as client:
        for name, description in POOLS.items():
            template = ProcessWorker.get_default_base_job_template()
            pool = WorkPoolCreate(
                name=name, type="process", description=description, base_job_template=template
            )
            with suppress(ObjectAlreadyExists):  # an admin may have made it another kind
                client.create_work_pool(pool)
        register_automations(client, settings)
        for flow in FLOWS:
            where = "gpu" if flow is flows.train else "cpu"
            variables: dict[str, Any] = {"env": RUN_VARIABLES}
            if client.read_work_pool(where).type == "process":
                variables["command"] = "petri-engine"
            deployment_id = flow.to_deployment(
                flow.name,
                description=flow.description.split("\n")[0],
                tags=[TAG],
                schedules=schedules.get(flow.name, []),
                work_pool_name=where,
                job_variables=variables,
                entrypoint_type=EntrypointType.MODULE_PATH,
            ).apply()
            form = client.read_deployment(deployment_id).parameter_openapi_schema or {}
            update = DeploymentUpdate(parameter_openapi_schema=_for_staff(form, settings))
            client.update_deployment(deployment_id, update)


def _for_staff(form: dict[str, Any], settings: Settings) -> dict[str, Any]:
    for name, field in form.get("properties", {}).items():
        field["title"] = name.replace("_", " ").capitalize()
        if name == "models":  # the names depend on the settings, so no signature can list them
            names = [name for task in TASKS for name in specs(settings, task)]
            field["items"] = {"type": "string", "enum": names}
    return form
