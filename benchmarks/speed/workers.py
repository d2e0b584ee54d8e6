"""Two one-core workers beside one, sharing only MinIO and PostgreSQL."""

import os
from argparse import Namespace
from collections.abc import Callable

from sqlalchemy import func, select

from benchmarks.speed.clock import faster, petri, timed
from benchmarks.speed.labs import cluster, drawn, lab_of, upload
from petri_core.intake.catalogue import take_in
from petri_core.lab import Lab
from petri_core.storage.tables import Prediction, Prepared
from tests.support.servers import wait_for

BACKLOG = 4695


def to_score(lab: Lab) -> tuple[str, type[Prediction]]:
    upload(lab, "labelled", drawn(60, 4, 1))
    petri("retrain")
    upload(lab, "unlabelled", drawn(BACKLOG, 16, 1))
    return "score", Prediction


def to_prepare(lab: Lab) -> tuple[str, type[Prepared]]:
    """With one class nothing is trained, so the night is little but preparing."""
    photos = drawn(BACKLOG, 16, 1)
    upload(lab, "labelled/plates", {key.replace("/", " "): path for key, path in photos.items()})
    return "retrain", Prepared


def backlog_seconds(fill: Callable[[Lab], tuple[str, type]], workers: int) -> float:
    with lab_of("served", "join_same_dishes = false") as lab, cluster() as prefect:
        flow, table = fill(lab)
        take_in(lab)
        prefect.start("server")
        prefect.deploy()
        for core in sorted(os.sched_getaffinity(0))[:workers]:
            prefect.start_on(core)
        wait_for(
            lambda: len(prefect.api.call("/work_pools/cpu/workers/filter", {})) == workers,
            "workers",
        )
        seconds = timed(lambda: prefect.api.finish(prefect.api.start(flow), 3600))
        with lab.db.reading() as session:
            assert session.scalar(select(func.count()).select_from(table)) == BACKLOG
        return seconds


def measure(options: Namespace) -> None:
    for work, fill in {"preparing": to_prepare, "preparing and scoring": to_score}.items():
        one, two = backlog_seconds(fill, 1), backlog_seconds(fill, 2)
        faster(f"{work} {BACKLOG:,} photos", two, one, 1.8)
