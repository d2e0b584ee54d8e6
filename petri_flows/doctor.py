"""The doctor's checks of the Prefect server and its workers."""

from functools import partial

from petri_core.errors import PetriError
from petri_core.settings import Settings
from petri_core.upkeep.doctor import Finding, attempt
from petri_flows.server import point_at, running_server


def examine_server(settings: Settings) -> list[Finding]:
    address = running_server(settings)
    point_at(address, own=not settings.server_url)
    if not (cron := attempt("schedules", partial(_cron_lines, settings))).sound:
        return [cron]
    if address is None:
        return [Finding("server", False, "None is running, so nights do not run. Run `petri up`.")]
    findings = [attempt("server", partial(_flows, address))]
    if findings[0].sound:
        findings.append(attempt("schedules", partial(_schedules, address)))
        findings += [attempt(f"{p} worker", partial(_worker, address, p)) for p in ("cpu", "gpu")]
    return findings


def _cron_lines(settings: Settings) -> str:
    from petri_flows.schedules import schedules_of

    return ", ".join(schedules_of(settings))


def _flows(address: str) -> str:
    from petri_flows.remote import connected

    with connected(address) as client:
        client.read_deployment_by_name("train/train")
    return address


def _schedules(address: str) -> str:
    from petri_flows.remote import connected

    with connected(address) as client:
        for name in ("retrain", "score"):
            deployment = client.read_deployment_by_name(f"{name}/{name}")
            switches = [schedule.active for schedule in deployment.schedules]
            if deployment.paused or not (switches and all(switches)):
                raise PetriError(f"The schedule of `{name}` is off. Switch it on at {address}.")
    return "retrain and score are on"


def _worker(address: str, pool: str) -> str:
    from petri_flows.remote import connected, live_workers

    with connected(address) as client:
        if client.read_work_pool(pool).is_paused:
            raise PetriError(f"The pool is paused. Resume it under Work Pools at {address}.")
        if not live_workers(client, pool):
            raise PetriError(f"None is alive. Start one with `petri worker {pool}`.")
    return "alive"
