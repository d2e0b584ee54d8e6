"""Two one-core workers beside one, sharing only MinIO and PostgreSQL."""

import os
import tempfile
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from sqlalchemy import func, select

from benchmarks.speed.clock import faster, petri, timed
from benchmarks.speed.labs import drawn, lab_of, upload
from petri_core.intake.catalogue import take_in
from petri_core.storage.tables import Prediction
from tests.support.cluster import Cluster
from tests.support.servers import wait_for

BACKLOG = 2500


def backlog_seconds(workers: int) -> float:
    with (
        lab_of("served") as lab,
        tempfile.TemporaryDirectory() as folder,
        closing(Cluster(Path(folder))) as cluster,
    ):
        upload(lab, "labelled", drawn(60, 4, 1))
        petri("retrain")
        upload(lab, "unlabelled", drawn(BACKLOG, 16, 1))
        take_in(lab)
        cluster.start("server")
        cluster.deploy()
        for core in sorted(os.sched_getaffinity(0))[:workers]:
            cluster.start_on(core)
        wait_for(
            lambda: len(cluster.api.call("/work_pools/cpu/workers/filter", {})) == workers,
            "workers",
        )
        seconds = timed(lambda: cluster.api.finish(cluster.api.start("score"), 3600))
        with lab.db.reading() as session:
            answers = select(func.count(), func.count(Prediction.upload_id.distinct()))
            assert tuple(session.execute(answers).one()) == (BACKLOG,) * 2
        return seconds


def measure(options: Namespace) -> None:
    one, two = backlog_seconds(1), backlog_seconds(2)
    faster(f"preparing and scoring {BACKLOG:,} photos", two, one, 1.8)
