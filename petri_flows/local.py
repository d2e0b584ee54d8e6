"""A Prefect server and both workers on this machine, started and stopped together."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import httpx
from filelock import Timeout

from petri_core.candidates.cards import note_card
from petri_core.errors import PetriError
from petri_core.lab import Lab
from petri_core.settings import home
from petri_flows.server import address_file, bindable_port, point_at, server_folder, server_lock
from petri_flows.supervisor import (
    STOP_SIGNALS,
    Process,
    Program,
    on_stop_signals,
    start_all,
    stop_all,
)

HOST = "127.0.0.1"
# Two runs on one card would share its memory. Scoring needs room beside a retrain that waits.
WORKER_OPTIONS = {"cpu": ["--limit", "5"], "gpu": ["--limit", "1"]}


@dataclass(frozen=True)
class Services:
    address: str
    card: bool
    processes: list[Process]


def worker_command(pool: str) -> list[str]:
    options = ["--pool", pool, "--type", "process", "--install-policy", "never"]
    return [sys.executable, "-m", "prefect", "worker", "start", *options, *WORKER_OPTIONS[pool]]


@contextmanager
def local_services(lab: Lab, port: int, *, scheduled: bool = True) -> Iterator[Services]:
    """Port 0 takes any free one."""
    server_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(server_lock())
        except Timeout:
            raise PetriError(f"`petri up` is already running for {home()}.") from None
        address_file().unlink(missing_ok=True)
        port = _free_port(port)
        address = f"http://{HOST}:{port}"
        point_at(address, own=True)
        os.environ["PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS"] = address
        os.environ["PREFECT_UI_API_URL"] = "/api"
        os.environ["PREFECT_UI_STATIC_DIRECTORY"] = str(server_folder() / "ui")
        stack.enter_context(on_stop_signals(_interrupt))
        start = [sys.executable, "-m", "prefect", "server", "start", "--host", HOST]
        server = _process("server", [*start, "--port", str(port)], partial(_answers, address))
        workers = [_process(f"{pool}-worker", worker_command(pool)) for pool in WORKER_OPTIONS]
        stack.callback(stop_all, [server])
        server.start()
        from petri_flows.deployments import deploy  # which takes as long as the server's start

        start_all([server])
        deploy(lab.settings, scheduled=scheduled)
        card = note_card(lab)
        stack.callback(stop_all, workers)
        start_all(workers)
        address_file().write_text(address)
        stack.callback(address_file().unlink, missing_ok=True)
        yield Services(address, card, [server, *workers])


def _interrupt(number: int, frame: object) -> None:
    # Another Ctrl-C while they stop would leave some running.
    for again in STOP_SIGNALS:
        signal.signal(again, signal.SIG_IGN)
    raise KeyboardInterrupt


def _free_port(port: int) -> int:
    try:
        return bindable_port(HOST, port)
    except OSError as error:
        raise PetriError(
            f"Port {port} cannot be used ({error.strerror}). Choose another with --port."
        ) from None


def _process(
    name: str, command: list[str], is_healthy: Callable[[], bool] = lambda: True
) -> Process:
    options = {"cwd": server_folder()}
    program = Program(name=name, command=command, before_start=options.copy, is_healthy=is_healthy)
    return Process(program, server_folder())


def _answers(address: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{address}/api/health", trust_env=False).is_success
    return False
