import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest

from petri_core.errors import UnavailableError
from tests.support.bench import Bench
from tests.support.cluster import Cluster, Inbox

SHORT_TIMES = """
retry_seconds = [2, 2, 4, 8, 8]
service_timeout = 2
crash_after_seconds = 40
"""


class Reader(threading.Thread):
    """A downstream system that polls the log, and comes back after an outage."""

    def __init__(self, bench):
        super().__init__(daemon=True)
        self.bench, self.seen, self.done = bench, [], threading.Event()
        self._turn = threading.Lock()

    def poll(self):
        with self._turn:
            query = "SELECT id FROM prediction_log WHERE id > :last ORDER BY id"
            self.seen += [row.id for row in self.bench.sql(query, last=max(self.seen, default=0))]

    def run(self):
        while not self.done.wait(0.1):
            with suppress(UnavailableError):
                self.poll()


@pytest.fixture(scope="package")
def site(postgres, minio, tmp_path_factory):
    """One whole lab with a first champion. Each test leaves it sound for the next."""
    inbox = Inbox()
    with pytest.MonkeyPatch.context() as patch:
        variables = postgres.new_database() | minio.new_bucket() | {"PETRI_NOTIFY_URL": inbox.url}
        for name, value in variables.items():
            patch.setenv(name, value)
        patch.setenv("PETRI_HOME", str(tmp_path_factory.mktemp("home")))
        bench = Bench(SHORT_TIMES)
        bench.upload("labelled", cream=8, red=8)
        bench.retrain()
        cluster, reader = Cluster(tmp_path_factory.mktemp("prefect")), Reader(bench)
        try:
            cluster.boot()
            reader.start()
            yield SimpleNamespace(
                bench=bench, cluster=cluster, api=cluster.api, inbox=inbox, reader=reader
            )
        finally:
            reader.done.set()
            cluster.close()
            inbox.shutdown()
            bench.close()
