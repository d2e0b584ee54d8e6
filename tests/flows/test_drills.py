"""What goes wrong in a lab at night, done to real services."""

import os
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from petri_core.progress import cores
from petri_core.promotion import registry
from petri_flows.helping import WORTH_HELP
from tests.support.bench import petri, photo
from tests.support.servers import frozen, wait_for

pytestmark = pytest.mark.xdist_group("site")

# A run is held at a known step by locking the table that the step writes.
STEPS = {
    "preparing": ("prepared", "cpu"),
    "training": ("features", "gpu"),
    "promoting": ("decisions", "cpu"),
    "scoring": ("predictions", "cpu"),
}


@contextmanager
def held_at(site, step, flow="retrain"):
    """Starts a run, and gives its id once it is in the middle of that step's transaction."""
    table = STEPS[step][0]
    connection = psycopg.connect(os.environ["PETRI_DATABASE_URL"])
    try:
        if table == "features":  # or a cache that an earlier run filled would let it pass
            connection.execute("DELETE FROM features")
            connection.commit()
        connection.execute(f"LOCK TABLE {table} IN EXCLUSIVE MODE")
        run_id = site.api.start(flow)
        waiting = f"SELECT 1 FROM pg_locks WHERE relation = '{table}'::regclass AND NOT granted"
        wait_for(lambda: connection.execute(waiting).fetchall(), step)
        yield run_id
    finally:
        connection.close()


def new_work(site, **labelled):
    site.bench.upload("labelled", **labelled or {"cream": 2})  # at most one of two is held out
    site.bench.upload("unlabelled", cream=1, red=1)


def assert_sound(site):
    """One working champion, each photo answered once, no run left open, and the reader has all."""
    bench = site.bench
    wait_for(lambda: not site.api.unfinished(), "every run to end")
    new_work_done = bench.upload("unlabelled", red=1)
    bench.score()
    rows = bench.predictions()
    assert rows[new_work_done[0]].model_version == bench.champion()
    assert sorted(rows) == bench.keys("unlabelled")
    assert all(
        (row.status, row.label) == ("scored", key.split("/")[1]) for key, row in rows.items()
    )
    first = bench.sql("SELECT object_key FROM prediction_log WHERE event = 'scored'")
    assert sorted(key for (key,) in first) == sorted(rows)
    assert not bench.sql("SELECT * FROM photo_status WHERE problem IS NOT NULL")
    site.reader.poll()
    assert site.reader.seen == [
        row.id for row in bench.sql("SELECT id FROM prediction_log ORDER BY 1")
    ]


def test_kill_9_of_a_flow_or_its_worker_too_at_every_step(site):
    new_work(site, streak=6)
    models, killed = site.bench.one("SELECT COUNT(*) FROM models"), []
    for step, (_, pool) in STEPS.items():
        for with_worker in (False, True):
            with held_at(site, step) as run_id:
                if with_worker:
                    site.cluster.kill(pool)
                    site.cluster.start(pool)
                else:
                    site.cluster.kill_runs(pool)
            killed.append(run_id)
            if pool == "gpu":
                assert "No model could be trained" in site.api.finish(run_id)["message"]
    site.api.run("retrain")
    assert_sound(site)
    assert {site.api.state(run_id)["type"] for run_id in killed} == {"CRASHED", "FAILED"}
    assert site.bench.one("SELECT COUNT(*) FROM models") == models + 1
    promotions = [row for row in site.bench.decisions() if "streak" in row.reason]
    assert [row.action for row in promotions] == ["promoted"]
    site.inbox.wait_for("a run crashed")
    assert len(site.inbox.wait_for(promotions[0].reason)) == 1


@pytest.mark.parametrize("service", ["postgres", "minio"])
@pytest.mark.parametrize("fault", ["stopped", "frozen"])
def test_a_run_rides_out_an_outage_of_the_database_or_the_bucket(site, request, service, fault):
    server = request.getfixturevalue(service)
    site.bench.upload("unlabelled", cream=1, red=1)
    with ExitStack() as outage:
        with held_at(site, "preparing", "score") as run_id:
            outage.enter_context(getattr(server, fault)())
        if (service, fault) == ("postgres", "frozen"):
            time.sleep(4)  # its kernel still answers, so the run simply waits
        else:
            wait_for(lambda: "Retry" in str(site.api.of_run("logs", run_id)), "a retry")
    assert site.api.finish(run_id)["type"] == "COMPLETED"
    assert_sound(site)


@pytest.mark.parametrize("fault", ["stopped", "frozen"])
def test_a_night_rides_out_an_outage_of_the_prefect_server(site, fault):
    new_work(site)
    models = site.bench.one("SELECT COUNT(*) FROM models")
    with ExitStack() as outage:
        with held_at(site, "training") as run_id:
            if fault == "frozen":
                outage.enter_context(frozen(site.cluster.processes["server"].pid))
            else:
                site.cluster.kill("server")
                outage.callback(site.cluster.start, "server")
        wait_for(lambda: site.bench.one("SELECT COUNT(*) FROM models") > models, "the model")
    assert site.api.finish(run_id)["type"] == "COMPLETED"
    assert all(process.poll() is None for process in site.cluster.processes.values())
    assert_sound(site)


def test_the_nightly_run_a_persons_run_and_a_rollback_at_once(site):
    bench = site.bench
    bench.upload("labelled", swarm=6)
    bench.retrain()
    withdrawn = bench.champion()
    new_work(site)
    models = bench.one("SELECT COUNT(*) FROM models")
    with held_at(site, "training") as first:
        nightly = site.api.start("retrain", {"tags": ["auto-scheduled"]})
        second = site.api.start("retrain")
        rollback = site.api.start("rollback", reason="wrong labels")
    endings = [site.api.finish(run_id) for run_id in (first, nightly, second, rollback)]
    assert [state["type"] for state in endings] == ["COMPLETED"] * 4
    assert bench.one("SELECT COUNT(*) FROM models") == models + 1
    restored = next(row for row in bench.decisions() if row.action == "rolled_back")
    assert restored.previous_version == withdrawn
    assert bench.champion() == restored.model_version
    assert withdrawn not in {row.model_version for row in bench.predictions().values()}
    site.inbox.wait_for("wrong labels")
    site.api.run("promote", version=withdrawn)
    registry.set_pin(bench.lab, "classify", False, by="test")
    assert_sound(site)


def test_ten_missed_schedules_are_made_up_by_one_run(site):
    site.cluster.kill("cpu")
    site.bench.upload("unlabelled", red=1)
    missed = []
    for hours in range(48, 58):
        due = {"scheduled_time": (datetime.now(UTC) - timedelta(hours=hours)).isoformat()}
        run = {"tags": ["auto-scheduled"], "state": {"type": "SCHEDULED", "state_details": due}}
        missed.append(site.api.start("score", run))
    site.cluster.start("cpu")
    names = [site.api.finish(run_id)["name"] for run_id in missed]
    assert names.count("Completed") == 1
    assert set(names) == {"Completed", "Idle", "Skipped"}
    assert "Cleared 9 old runs" in site.api.of_run("artifacts", tidied(site))[0]["data"]
    assert len(site.api.runs(id={"any_": missed})) == 1
    assert_sound(site)


def tidied(site):
    site.api.finish(run_id := site.api.start("tidy"))
    return run_id


def test_the_counters_night_is_idle_in_a_lab_with_no_colony_labels(site):
    run_id = site.api.start("retrain", {"tags": ["auto-scheduled"]}, task="count")
    assert site.api.finish(run_id)["name"] == "Idle"


def test_a_cancel_from_the_ui_stops_the_night_and_its_training(site):
    new_work(site)
    with held_at(site, "training") as run_id:
        site.api.call(f"/flow_runs/{run_id}/set_state", {"state": {"type": "CANCELLING"}})
        (child,) = site.api.children(run_id)
        assert (
            site.api.finish(run_id)["type"] == site.api.finish(child["id"])["type"] == "CANCELLED"
        )
    site.api.run("retrain")
    assert_sound(site)


def test_with_no_gpu_worker_the_night_says_so_and_ends_and_scoring_goes_on(site):
    site.cluster.kill("gpu")
    site.bench.configure("worker_wait_minutes = 0.05")
    new_work(site)
    try:
        state = site.api.finish(site.api.start("retrain"))
        report = petri("doctor", fails=True, output="stdout", **site.cluster.variables)
    finally:
        site.bench.configure("")
        site.cluster.start("gpu")
    assert state["type"] == "FAILED"
    assert "No worker of the gpu pool" in state["message"]
    assert site.bench.one("SELECT waiting_photos FROM service_health") == 0
    assert "petri worker gpu" in report
    site.inbox.wait_for("No worker of the gpu pool")
    site.api.run("retrain")
    assert_sound(site)


def test_a_fault_that_every_run_meets_is_told_once(site):
    marker = site.bench.lab.bucket.read("system/bucket-id")
    site.bench.delete("system/bucket-id")
    endings = [site.api.finish(site.api.start("score"))["type"] for _ in range(2)]
    site.bench.put("system/bucket-id", marker)
    assert endings == ["FAILED"] * 2
    site.bench.configure("silent_hours = 0.003")
    site.cluster.deploy()
    site.inbox.wait_for("no retrain has finished")
    site.bench.configure("")
    site.cluster.deploy()
    assert len(site.inbox.about("is not the one that this database describes")) == 1
    assert_sound(site)


@pytest.mark.skipif(cores() < 2, reason="Workers share a backlog only if their cores differ")
def test_two_workers_share_a_backlog_and_one_dies_with_nothing_lost_or_doubled(site):
    second = f"cpu-{(core := max(os.sched_getaffinity(0)))}"
    site.cluster.start_on(core)
    workers = "/work_pools/cpu/workers/filter"
    known = len(site.api.call(workers, {}))
    for number in range(WORTH_HELP):  # a decoder stops at the picture's end
        site.bench.put(f"unlabelled/red/copy-{number}.jpg", photo(77, 1) + b"%d" % number)
    wait_for(lambda: len(site.api.call(workers, {})) > known, "the second worker")
    with held_at(site, "scoring", "score"):
        stuck = "SELECT COUNT(*) FROM pg_locks WHERE NOT granted"
        wait_for(lambda: site.bench.one(stuck) == 2, "a share on each worker")
        site.cluster.kill_runs(second)
    wait_for(lambda: not site.api.unfinished(), "the other run to end")
    site.cluster.kill(second)
    assert_sound(site)


def test_no_secret_reaches_a_log_an_artifact_or_a_bundle(site, postgres, minio):
    site.api.run("score")
    written = [path.read_text() for path in site.cluster.folder.glob("*.log")]
    for run in site.api.runs():
        written += [
            str(run),
            *(str(site.api.of_run(kind, run["id"])) for kind in ("logs", "artifacts")),
        ]
    manifests = [key for key in site.bench.keys("system/models") if key.endswith(".json")]
    written += [site.bench.lab.bucket.read(key).decode() for key in manifests]
    for secret in (postgres.password, minio.password, "secret-token"):
        assert not any(secret in text for text in written)
