"""A Prefect server and both workers on this machine, started and stopped together."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import NoReturn

import httpx
from filelock import Timeout

from petri_core.candidates.cards import note_card
from petri_core.errors import PetriError
from petri_core.lab import Lab
from petri_core.settings import home
from petri_flows.server import address_file, bindable_port, point_at, server_folder, server_lock

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
START_SECONDS = 300
STOP_SECONDS = 15
RESTART_SECONDS = 3
LOG_BYTES = 20 * 2**20
# Two runs on one card would share its memory. Scoring needs room beside a retrain that waits.
WORKER_OPTIONS = {"cpu": ["--limit", "5"], "gpu": ["--limit", "1"]}


class _Service:
    """In a process group of its own, so that the runs it starts are stopped with it."""

    def __init__(self, name: str, command: list[str]) -> None:
        self.name, self._command = name, command
        self.log = server_folder() / f"{name.replace(' ', '-')}.log"
        self.log.write_bytes(b"")
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=server_folder(),
                start_new_session=True,
            )

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)

    def stopped(self) -> str | None:
        if self.process.poll() is None:
            return None
        return f"The {self.name} has stopped. Its log is {self.log}."


@dataclass(frozen=True)
class Services:
    address: str
    card: bool
    started: list[_Service]

    def keep_running(self) -> NoReturn:
        """Until Ctrl-C. Nobody is there at night to start what has stopped."""
        while True:
            time.sleep(RESTART_SECONDS)
            for service in self.started:
                if news := service.stopped():
                    log.warning(f"{news} Starting it again.")
                    service.signal(signal.SIGKILL)
                    service.start()
                elif service.log.stat().st_size > LOG_BYTES:
                    service.log.write_bytes(service.log.read_bytes()[-LOG_BYTES // 2 :])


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
    try:
        return bindable_port(HOST, port)
    except OSError as error:
        raise PetriError(
            f"Port {port} cannot be used ({error.strerror}). Choose another with --port."
        ) from None


@contextmanager
def _running(commands: dict[str, list[str]]) -> Iterator[list[_Service]]:
    services = []
    try:
        for name, command in commands.items():
            services.append(_Service(name, command))
        yield services
    finally:
        for service in services:
            service.signal(signal.SIGTERM)
        deadline = time.monotonic() + STOP_SECONDS
        for service in services:
            with suppress(subprocess.TimeoutExpired):
                service.process.wait(max(0, deadline - time.monotonic()))
            service.signal(signal.SIGKILL)
            service.process.wait()


def _wait_until(service: _Service, url: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False) as client:
        while time.monotonic() < deadline:
            if news := service.stopped():
                raise PetriError(news)
            with suppress(httpx.TransportError):
                if client.get(url).is_success:
                    return
            time.sleep(0.25)
    raise PetriError(f"The {service.name} did not start in time. Its log is {service.log}.")
