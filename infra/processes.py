"""Does for plain processes what Docker does for containers: order, health, restarts and logs."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from infra.compose import Service
from infra.programs import unprivileged
from petri_core.errors import PetriError

START_SECONDS = 300
CHECK_SECONDS = 10
LONGEST_PAUSE_SECONDS = 60
LOG_BYTES = 20_000_000


class Process:
    """One service, over all its restarts."""

    def __init__(self, service: Service, logs: Path) -> None:
        self.service = service
        self.log = logs / f"{service.name}.log"
        self.ready = False
        self.running: subprocess.Popen[bytes] | None = None
        self._started_at = self._stop_by = 0.0
        self._restart_at: float | None = None
        self._pause = 1.0
        self._children: list[psutil.Process] = []

    def start(self) -> None:
        service = self.service
        # Python itself may lie where only root can read, so only the servers change their user.
        account = unprivileged() if service.from_conda else {}
        shutil.rmtree(service.scratch, ignore_errors=True)
        for folder in (service.scratch, *service.volumes):
            folder.mkdir(mode=0o700, exist_ok=True)
            if account:
                os.chown(folder, account["user"], account["group"])
        with self.log.open("ab") as log:
            self.running = subprocess.Popen(
                service.command,
                env=service.environment,
                cwd=service.scratch,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **account,
            )
        self._started_at, self._restart_at = time.monotonic(), None

    def check_start(self) -> None:
        """A one-off step is ready when it has succeeded, a server when its check passes."""
        assert self.running
        name, code = self.service.name, self.running.poll()
        if code is None:
            self.ready = self.service.restarts and self._healthy()
        elif code == 0 and not self.service.restarts:
            self.ready = True
        else:
            raise PetriError(f"{name} stopped: {self._last_words()}\nSee {self.log}.")
        if not self.ready and time.monotonic() - self._started_at > START_SECONDS:
            raise PetriError(f"{name} was not ready after {START_SECONDS} s. See {self.log}.")

    def keep_running(self) -> None:
        assert self.running
        now = time.monotonic()
        with suppress(OSError):  # a full disk must not stop the services
            if self.log.stat().st_size > LOG_BYTES:
                shutil.copyfile(self.log, f"{self.log}.1")
                os.truncate(self.log, 0)
        if not self.service.restarts or self._note_children():
            return
        if self._restart_at is None:
            self._kill_children()
            lasted = now - self._started_at > LONGEST_PAUSE_SECONDS
            self._pause = 1 if lasted else min(2 * self._pause, LONGEST_PAUSE_SECONDS)
            self._restart_at = now + self._pause
            print(f"{self.service.name} stopped, and starts again in {self._pause:g} s.")
        elif now >= self._restart_at:
            try:
                self.start()
            except OSError as error:
                print(f"{self.service.name} cannot start: {error.strerror}.")
                self._restart_at = now + LONGEST_PAUSE_SECONDS

    def ask_to_stop(self) -> None:
        if self.running and self._note_children():
            self.running.send_signal(self.service.stop_signal)
            self._stop_by = time.monotonic() + self.service.stop_seconds

    def see_stopped(self) -> None:
        if not self.running:
            return
        try:
            self.running.wait(max(0, self._stop_by - time.monotonic()))
        except subprocess.TimeoutExpired:
            self.running.kill()
            with suppress(OSError):  # the terminal may be gone
                print(f"{self.service.name} did not stop in time, and was killed.")
        self._kill_children()
        self.running.wait()

    def _note_children(self) -> bool:
        """False once it has stopped. A worker's runs leave its process group, so they are noted."""
        if not self.running or self.running.poll() is not None:
            return False
        with suppress(psutil.Error):
            living = [child for child in self._children if child.is_running()]
            found = psutil.Process(self.running.pid).children(recursive=True)
            self._children = list({*living, *found})
        return True

    def _kill_children(self) -> None:
        """What a service started ends with it, as in a container."""
        while self._children:
            with suppress(psutil.Error):
                self._children.pop().kill()

    def _last_words(self) -> str:
        """The servers follow their error with a line or two that say nothing."""
        lines = self.log.read_text(errors="replace").strip().splitlines()[-3:] or [""]
        errors = [line for line in lines if re.search(r"Error: |ERROR|FATAL", line)]
        return (errors or lines)[-1].removeprefix("Error: ")

    def _healthy(self) -> bool:
        with suppress(subprocess.TimeoutExpired):
            check, variables = self.service.health_check, self.service.environment
            done = subprocess.run(check, env=variables, capture_output=True, timeout=CHECK_SECONDS)
            return done.returncode == 0
        return False


def start_all(processes: Sequence[Process], interrupted: Callable[[], bool]) -> None:
    ready: set[str] = set()
    while len(ready) < len(processes) and not interrupted():
        for process in processes:
            if process.running is None and ready.issuperset(process.service.needs):
                process.start()
            elif process.running and not process.ready:
                process.check_start()
                if process.ready:
                    ready.add(process.service.name)
                    print(f"{process.service.name}: {'up' if process.service.restarts else 'done'}")
        time.sleep(0.5)


def stop_all(processes: Sequence[Process]) -> None:
    """Workers first, so that they can still tell the server how their runs ended."""
    left = list(processes)
    while left:
        needed = {name for process in left for name in process.service.needs}
        wave = [process for process in left if process.service.name not in needed]
        for process in wave:
            process.ask_to_stop()
        for process in wave:
            process.see_stopped()
            left.remove(process)
