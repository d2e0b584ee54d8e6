"""A retrain, now: through the server where one is running, else in this process."""

from collections.abc import Sequence

from petri_core.candidates.lineup import choose
from petri_core.errors import PetriError
from petri_core.lab import Lab
from petri_core.reports.account import Account
from petri_core.storage.database import noted
from petri_core.tasks import Task
from petri_flows.server import point_at, running_server


def retrain_now(
    lab: Lab,
    task: Task,
    models: Sequence[str],
    from_scratch: bool = False,
    every_night: bool = False,
) -> Account:
    choose(lab.settings, task, models, card=False)  # a wrong name fails before Prefect is loaded
    address = running_server(lab.settings)
    point_at(address, own=not lab.settings.server_url)
    parameters = {
        "task": task,
        "models": list(models),
        "from_scratch": from_scratch,
        "every_night": every_night,
    }
    if address is None:
        from petri_flows.flows import retrain
        from petri_flows.steps import run_here

        return run_here(retrain, **parameters)
    from petri_flows.remote import run_and_wait

    state = run_and_wait(address, "retrain", lab.settings.worker_wait_minutes, **parameters)
    if not state.is_completed():
        raise PetriError(state.message or f"The run ended as {state.name}.")
    with lab.db.reading() as session:
        return Account.from_dict(noted(session, f"night {task}"))
