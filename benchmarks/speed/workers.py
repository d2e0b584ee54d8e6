"""Two one-core workers beside one, sharing only MinIO and PostgreSQL."""

import os
import time
from argparse import Namespace
from collections.abc import Callable
from datetime import datetime

import psutil
from sqlalchemy import func, select
from sqlalchemy.orm import InstrumentedAttribute

from benchmarks.speed.clock import faster, note, petri
from benchmarks.speed.labs import cluster, drawn, lab_of, upload
from petri_core.intake.catalogue import take_in
from petri_core.lab import Lab
from petri_core.progress import cores
from petri_core.storage.tables import Prediction, Prepared
from tests.support.cluster import FINAL
from tests.support.servers import wait_for

BACKLOG = 4695

Work = tuple[str, InstrumentedAttribute]
"""A flow, and the column that names the photo in each row that it writes."""


def to_score(lab: Lab) -> Work:
    upload(lab, "labelled", drawn(60, 4, 1))
    petri("retrain")
    upload(lab, "unlabelled", drawn(BACKLOG, 16, 1))
    return "score", Prediction.upload_id


def to_prepare(lab: Lab) -> Work:
    """With one class nothing is trained, so the night is little but preparing."""
    photos = drawn(BACKLOG, 16, 1)
    upload(lab, "labelled/plates", {key.replace("/", " "): path for key, path in photos.items()})
    return "retrain", Prepared.sha256


def backlog_seconds(fill: Callable[[Lab], Work], workers: int) -> tuple[float, float]:
    """From the click to the run's end, and the processor time of the services meanwhile."""
    with lab_of("served", "join_same_dishes = false") as lab, cluster() as prefect:
        flow, photo = fill(lab)
        take_in(lab)
        prefect.start("server")
        prefect.deploy()
        services = psutil.Process().children()
        for core in sorted(os.sched_getaffinity(0))[:workers]:
            prefect.start_on(core)
        wait_for(
            lambda: len(prefect.api.call("/work_pools/cpu/workers/filter", {})) == workers,
            "workers",
        )
        before, run_id = _processor_seconds(services), prefect.api.start(flow)
        while prefect.api.state(run_id)["type"] not in FINAL:
            time.sleep(2)  # asking more often would take the workers' time
        served = _processor_seconds(services) - before
        run = prefect.api.call(f"/flow_runs/{run_id}")
        with lab.db.reading() as session:
            rows = select(func.count(), func.count(photo.distinct()))
            assert tuple(session.execute(rows).one()) == (BACKLOG,) * 2
        clicked, ended = (datetime.fromisoformat(run[name]) for name in ("created", "end_time"))
        return (ended - clicked).total_seconds(), served


def _processor_seconds(processes: list[psutil.Process]) -> float:
    """Their own, and that of their children that have ended."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def measure(options: Namespace) -> None:
    for work, fill in {"preparing": to_prepare, "preparing and scoring": to_score}.items():
        (one, _), (two, served) = backlog_seconds(fill, 1), backlog_seconds(fill, 2)
        faster(f"{work} {BACKLOG:,} photos", two, one, 1.8)
        if cores() == 2:  # beside one worker the services had a core to themselves
            note("  MinIO, PostgreSQL and Prefect took", f"{served / two / 2:.0%} of the two cores")
