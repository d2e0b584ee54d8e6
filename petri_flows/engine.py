"""What a process worker starts for each run. By default Prefect starts two more before it."""

import runpy

from petri_core.startup import collect_seldom


def run() -> None:
    collect_seldom()
    runpy.run_module("prefect.engine", run_name="__main__", alter_sys=True)
