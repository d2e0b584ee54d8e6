"""Prints every ratio of docs/speed.md. Plates are drawn; run it on a machine that is idle.

python -m benchmarks.speed [PART]... [--plates N]... [--set-up embedded|served]...
"""

import argparse
import importlib
import platform

from petri_core.progress import cores
from petri_core.startup import collect_seldom

PARTS = (
    "commands",
    "preparing",
    "views",
    "idle",
    "nights",
    "large",
    "flows",
    "workers",
    "learning",
    "paper",
)


def main() -> None:
    collect_seldom()  # as in the commands and flow runs, for the parts that call their steps
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument(
        "--plates", type=int, action="append", help="[default: 60, 470, 4695, 47000]"
    )
    parser.add_argument("--set-up", choices=["embedded", "served"], action="append")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    options.plates = options.plates or [60, 470, 4695, 47_000]
    options.set_up = options.set_up or ["embedded", "served"]
    print(f"{cores()} cores, {platform.machine()}, Python {platform.python_version()}")
    for part in options.parts or PARTS:
        print(f"\n{part}", flush=True)
        importlib.import_module(f"benchmarks.speed.{part}").measure(options)


if __name__ == "__main__":
    main()
