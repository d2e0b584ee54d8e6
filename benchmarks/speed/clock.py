"""Timing a call or a command, and printing a ratio beside its target."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from typing import NamedTuple

from tests.support.bench import PETRI


class Run(NamedTuple):
    seconds: float
    gigabytes: float


def timed(work: Callable[[], object], repeats: int = 1) -> float:
    """The median, in seconds."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def petri(*arguments: object) -> Run:
    """The command in a new process, with the peak memory of its largest process."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen([*PETRI, *map(str, arguments)], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        output.seek(0)
        said = output.read()
    if status:
        raise RuntimeError(said)
    return Run(seconds, usage.ru_maxrss / 2**20)


def faster(work: str, ours: float, beside: float, target: float, unit: str = "s") -> None:
    """`ours` is to be at most a `target`th of `beside`."""
    _show(
        work,
        ours,
        beside,
        unit,
        f"{beside / ours:.3g}× less, of {target:g}×",
        ours * target <= beside,
    )


def within(work: str, ours: float, beside: float, target: float, unit: str = "s") -> None:
    """`ours` is to be at most `target` times `beside`."""
    _show(
        work,
        ours,
        beside,
        unit,
        f"{ours / beside:.2f}×, of at most {target:g}×",
        ours <= beside * target,
    )


def _show(work: str, ours: float, beside: float, unit: str, ratio: str, met: bool) -> None:
    figures = f"{ours:9.4g} {unit} beside {beside:.4g} {unit}"
    print(f"  {work:58}{figures:40}{ratio}{'' if met else '  MISSED'}", flush=True)


def note(work: str, text: str) -> None:
    print(f"  {work:58}{text}", flush=True)
