"""A Prefect server and both workers on this machine, started and stopped together."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
from filelock import Timeout

from petri_core.candidates.cards import note_card
from petri_core.errors import PetriError
from petri_core.lab import Lab
from petri_core.settings import home
from petri_flows.server import address_file, point_at, server_folder, server_lock

HOST = "127.0.0.1"
START_SECONDS = 300
STOP_SECONDS = 15
# Two runs on one card would share its memory. A `cpu` run mostly waits, so that pool has no limit.
WORKER_OPTIONS = {"cpu": [], "gpu": ["--limit", "1"]}


@dataclass(frozen=True)
class _Service:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def check(self) -> None:
        if self.process.poll() is not None:
            raise PetriError(f"The {self.name} has stopped. Its log is {self.log}.")


@dataclass(frozen=True)
class Services:
    address: str
    card: bool
    started: list[_Service]

    def watch(self) -> None:
        """Returns only by raising: on Ctrl-C, or when a service stops."""
        while True:
            for service in self.started:
                service.check()
            time.sleep(1)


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
        # A script's `&` leaves Ctrl-C ignored, and a closed terminal sends SIGHUP.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # nohup
                stack.callback(signal.signal, number, signal.signal(number, _interrupt))
        start = [sys.executable, "-m", "prefect", "server", "start", "--host", HOST]
        (server,) = stack.enter_context(_running({"server": [*start, "--port", str(port)]}))
        from petri_flows.deployments import deploy

        _wait_until(server, f"{address}/api/health")
        deploy(lab.settings, scheduled=scheduled)
        card = note_card(lab)
        commands = {f"{pool} worker": worker_command(pool) for pool in WORKER_OPTIONS}
        workers = stack.enter_context(_running(commands))
        address_file().write_text(address)
        stack.callback(address_file().unlink, missing_ok=True)
        yield Services(address, card, [server, *workers])


def _interrupt(number: int, frame: object) -> None:
    # Another Ctrl-C while they stop would leave some running.
    for again in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(again, signal.SIG_IGN)
    raise KeyboardInterrupt


def _free_port(port: int) -> int:
    with socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind((HOST, port))
        except OSError as error:
            raise PetriError(
                f"Port {port} cannot be used ({error.strerror}). Choose another with --port."
            ) from None
        return int(trial.getsockname()[1])


@contextmanager
def _running(commands: dict[str, list[str]]) -> Iterator[list[_Service]]:
    """Each in a process group of its own, so that the runs it starts are stopped with it."""
    services = []
    try:
        for name, command in commands.items():
            log = server_folder() / f"{name.replace(' ', '-')}.log"
            with log.open("wb") as output:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=server_folder(),
                    start_new_session=True,
                )
            services.append(_Service(name, process, log))
        yield services
    finally:
        for service in services:
            _signal_group(service, signal.SIGTERM)
        deadline = time.monotonic() + STOP_SECONDS
        for service in services:
            with suppress(subprocess.TimeoutExpired):
                service.process.wait(max(0, deadline - time.monotonic()))
            _signal_group(service, signal.SIGKILL)
            service.process.wait()


def _signal_group(service: _Service, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(service.process.pid, number)


def _wait_until(service: _Service, url: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False) as client:
        while time.monotonic() < deadline:
            service.check()
            with suppress(httpx.TransportError):
                if client.get(url).is_success:
                    return
            time.sleep(0.25)
    raise PetriError(f"The {service.name} did not start in time. Its log is {service.log}.")
