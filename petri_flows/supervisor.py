"""Does for plain processes what Docker does for containers: order, health, restarts and logs."""

import logging
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from petri_core.errors import PetriError

log = logging.getLogger(__name__)

START_SECONDS = 300
LONGEST_PAUSE_SECONDS = 60
LOG_BYTES = 20_000_000
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


@dataclass(frozen=True, kw_only=True)
class Program:
    name: str
    command: Sequence[str]
    before_start: Callable[[], dict[str, Any]]
    """Readies its folders, and gives `Popen`'s options."""
    is_healthy: Callable[[], bool] = lambda: True
    needs: Sequence[str] = ()
    restarts: bool = True
    """False for a step that runs once."""
    stop_signal: signal.Signals = signal.SIGTERM
    stop_seconds: float = 15


class Process:
    """One program, over all its restarts."""

    def __init__(self, program: Program, logs: Path) -> None:
        self.program = program
        self.log = logs / f"{program.name}.log"
        self.ready = False
        self.running: subprocess.Popen[bytes] | None = None
        self._started_at = self._stop_by = 0.0
        self._restart_at: float | None = None
        self._pause = 1.0
        self._children: list[psutil.Process] = []

    def start(self) -> None:
        with self.log.open("ab") as output:
            self.running = subprocess.Popen(
                self.program.command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **self.program.before_start(),
            )
        self._started_at, self._restart_at = time.monotonic(), None

    def check_start(self) -> None:
        """A one-off step is ready when it has succeeded, a server when its check passes."""
        assert self.running
        name, code = self.program.name, self.running.poll()
        if code is None:
            self.ready = self.program.restarts and self.program.is_healthy()
        elif code == 0 and not self.program.restarts:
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
        if not self.program.restarts or self._note_children():
            return
        if self._restart_at is None:
            self._kill_children()
            lasted = now - self._started_at > LONGEST_PAUSE_SECONDS
            self._pause = 1 if lasted else min(2 * self._pause, LONGEST_PAUSE_SECONDS)
            self._restart_at = now + self._pause
            log.warning(f"{self.program.name} stopped, and starts again in {self._pause:g} s.")
        elif now >= self._restart_at:
            try:
                self.start()
            except OSError as error:
                log.warning(f"{self.program.name} cannot start: {error.strerror}.")
                self._restart_at = now + LONGEST_PAUSE_SECONDS

    def ask_to_stop(self) -> None:
        if self.running and self._note_children():
            self.running.send_signal(self.program.stop_signal)
            self._stop_by = time.monotonic() + self.program.stop_seconds

    def see_stopped(self) -> None:
        if not self.running:
            return
        try:
            self.running.wait(max(0, self._stop_by - time.monotonic()))
        except subprocess.TimeoutExpired:
            self.running.kill()
            log.warning(f"{self.program.name} did not stop in time, and was killed.")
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


def start_all(processes: Sequence[Process], interrupted: Callable[[], bool] = bool) -> None:
    ready: set[str] = set()
    while len(ready) < len(processes) and not interrupted():
        for process in processes:
            if process.running is None and ready.issuperset(process.program.needs):
                process.start()
            elif process.running and not process.ready:
                process.check_start()
                if process.ready:
                    ready.add(process.program.name)
                    state = "up" if process.program.restarts else "done"
                    log.info(f"{process.program.name}: {state}")
        time.sleep(0.2)


def stop_all(processes: Sequence[Process]) -> None:
    """Workers first, so that they can still tell the server how their runs ended."""
    left = list(processes)
    while left:
        needed = {name for process in left for name in process.program.needs}
        wave = [process for process in left if process.program.name not in needed]
        for process in wave:
            process.ask_to_stop()
        for process in wave:
            process.see_stopped()
            left.remove(process)


def keep_running(processes: Sequence[Process], interrupted: Callable[[], bool] = bool) -> None:
    """Nobody is there at night to start what has stopped."""
    while not interrupted():
        for process in processes:
            process.keep_running()
        time.sleep(1)


@contextmanager
def on_stop_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    """A handler also undoes a script's `&`, which leaves Ctrl-C ignored in every child.

    A Prefect worker stops by sending that signal to itself. Under `nohup`, a hang-up stays ignored.
    """
    wanted = [
        n for n in STOP_SIGNALS if (n, signal.getsignal(n)) != (signal.SIGHUP, signal.SIG_IGN)
    ]
    before = {number: signal.signal(number, handler) for number in wanted}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
