"""Runs petri's steps as Prefect tasks and flows, or as plain calls where there is no server.

A temporary Prefect server takes 10 to 20 seconds to start, and nobody could look at it. So a
command with no server runs the very same flow function, only without the engine around it.
"""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import Flow, State, tags, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from petri_core.errors import PetriError, UnavailableError, explained
from petri_core.reports.account import Account, escaped
from petri_core.settings import load_settings
from petri_flows.history import on_schedule
from petri_flows.notices import IDLE, TAG, tell

P = ParamSpec("P")
R = TypeVar("R")


def in_prefect() -> bool:
    return FlowRunContext.get() is not None


def step(work: Callable[P, R]) -> Callable[P, R]:
    """A task that is tried again when a service does not answer, and for nothing else."""

    @wraps(work)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        if not in_prefect():
            return work(*args, **kwargs)

        # Prefect walks through a task's arguments, which is slow for a snapshot. So it gets none.
        def call() -> R:
            return work(*args, **kwargs)

        delays = load_settings().retry_seconds
        name = work.__name__.replace("_", " ")
        return task(
            name=name,
            task_run_name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(delays),
            retry_delay_seconds=delays,
            retry_condition_fn=_is_passing,
        )(call)()

    return run


def _is_passing(task: object, run: object, state: State[Any]) -> bool:
    return isinstance(state.result(raise_on_failure=False), UnavailableError)


def accounted(work: Callable[P, Account]) -> Callable[P, State[Account]]:
    """Ends the run with an artifact and a state that say what happened."""

    @wraps(work)
    def run(*args: P.args, **kwargs: P.kwargs) -> State[Account]:
        for package in ("petri_core", "petri_flows"):
            logging.getLogger(package).setLevel(logging.INFO)
        try:
            account = work(*args, **kwargs)
        except (PetriError, OSError) as error:
            account = Account(explained(error), failed=True)
        except Exception as error:
            _publish(Account(f"{explained(error)} The run's log has the details.", failed=True))
            raise
        _publish(account)
        if account.failed:
            return Failed(message=account.headline, data=PetriError(account.headline))
        name = IDLE if account.idle and on_schedule() else "Completed"
        return Completed(name=name, message=account.verdict, data=account)

    return run


def _publish(account: Account) -> None:
    key = flow_run.flow_name
    create_markdown_artifact(account.markdown(), key=key, description=escaped(account.verdict))
    # What happens to a run inside another is told by the outer one.
    if flow_run.parent_flow_run_id is None:
        if account.failed:
            tell(f"{flow_run.flow_name} failed", account.headline)
        elif account.to_tell:
            tell("someone needs to act", " ".join(account.to_tell))


def run_here(flow: Flow[..., Any], **parameters: Any) -> Account:
    """The flow's own function, without Prefect."""
    account: Account = flow.fn.__wrapped__(**parameters)  # type: ignore[attr-defined]
    return account


def run_within(flow: Flow[..., Any], **parameters: Any) -> Account:
    """Runs a flow as part of this one, in this process. Its failure is reported, not raised."""
    try:
        with tags(TAG):
            account: Account = flow(**parameters) if in_prefect() else run_here(flow, **parameters)
    except Exception as error:
        if not isinstance(error, PetriError | OSError):
            logging.getLogger(__name__).exception(f"{flow.name} failed.")
        return Account(explained(error), failed=True)
    return account
