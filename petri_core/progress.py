"""Long jobs over many files: spreading them over the cores, and saying how far they are."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from petri_core.text import counted

T = TypeVar("T")
R = TypeVar("R")

QUIET_SECONDS = 10
IDLE_SECONDS = 20
MAX_THREADS = 32


def cores() -> int:
    """Those that this process may use, where the system tells."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Decoding and OpenCV release the interpreter. Two spare threads overlap the downloads."""
    with ThreadPoolExecutor(min(MAX_THREADS, cores() + 2)) as pool:
        return list(pool.map(work, items))


def in_a_process(work: Callable[[T], R]) -> Callable[[T], R]:
    """The same call, made in one of a pool of processes. For threads that call it side by side."""
    if cores() == 1:
        return work
    from loky import get_reusable_executor

    one_thread = dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
    )
    pool = get_reusable_executor(min(MAX_THREADS, cores()), timeout=IDLE_SECONDS, env=one_thread)
    return lambda item: pool.submit(work, item).result()


class Progress:
    """Logs a line now and then. A log reads the same in a terminal and in the Prefect UI."""

    def __init__(self, log: logging.Logger, verb: str, total: int, noun: str) -> None:
        self._log, self._verb, self._total, self._noun = log, verb, total, noun
        self._done = 0
        self._started = self._logged = time.monotonic()

    def advance(self, count: int) -> None:
        self._done += count
        moment = time.monotonic()
        if self._done < self._total and moment - self._logged > QUIET_SECONDS:
            self._logged = moment
            left = (moment - self._started) / self._done * (self._total - self._done)
            total = counted(self._total, self._noun)
            self._log.info(f"{self._verb} {self._done:,} of {total}; about {left:.0f} s left")
