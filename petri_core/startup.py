"""What petri's own processes do first."""

import atexit
import gc


def collect_seldom() -> None:
    """Python's collector takes a quarter of the time of importing torch, and most of exiting."""
    gc.set_threshold(100_000, 20, 20)
    atexit.register(gc.freeze)
