"""`petri up`, on real MinIO and PostgreSQL."""

import re
import signal
import socket
import subprocess
from contextlib import nullcontext

import httpx
import psutil
import pytest

from petri_core.errors import UnavailableError
from tests.support.bench import PETRI, petri
from tests.support.cluster import Api
from tests.support.proteus import proteus_folders, share_right
from tests.support.servers import wait_for


@pytest.fixture
def up(served):
    served.configure('timezone = "America/Lima"\nscore_minutes = 600', models="")
    with subprocess.Popen(
        [*PETRI, "up", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline())[0]
            assert served.lab.bucket.address in process.stdout.readline()
            yield process, Api(address)
        finally:
            process.terminate()


def test_a_retrain_through_prefect_trains_on_the_gpu_pool_and_sql_has_the_right_strains(
    served, real_plates, up, tmp_path
):
    _, api = up
    for folder in proteus_folders(real_plates, tmp_path):
        for file in folder.rglob("*.jpg"):
            served.put(file.relative_to(tmp_path).as_posix(), file.read_bytes())
    run_id = api.start("retrain", models=["dinov2-probe"])
    assert api.finish(run_id)["type"] == "COMPLETED"

    train, score = api.children(run_id)
    assert (train["name"], train["work_pool_name"]) == ("train dinov2-probe", "gpu")
    assert api.call(f"/flow_runs/{run_id}")["work_pool_name"] == "cpu"
    steps = {task["name"] for task in api.of_run("task_runs", run_id)}
    assert {"take in", "freeze", "prepare", "compare", "promote winner"} <= steps
    for run, words in (
        (run_id, "new champion"),
        (train["id"], "was trained"),
        (score["id"], "24 new"),
    ):
        (artifact,) = api.of_run("artifacts", run)
        assert words in artifact["description"]
    assert served.one("SELECT macro_f1 FROM model_scores WHERE is_champion") >= 0.9
    assert share_right(served) >= 0.9


def test_up_schedules_the_night_stays_on_loopback_restarts_a_worker_and_stops_all(up):
    process, api = up
    nightly, counter = sorted(api.deployment("retrain")["schedules"], key=lambda s: s["slug"])
    assert (counter["schedule"], counter["parameters"]) == (nightly["schedule"], {"task": "count"})
    assert (nightly["schedule"]["cron"], nightly["schedule"]["timezone"]) == (
        "0 2 * * *",
        "America/Lima",
    )
    assert api.deployment("score")["schedules"][0]["schedule"]["interval"] == 600 * 60
    assert "already running" in petri("up", "--port", "0", fails=True)

    asking = {"Origin": "http://example.org", "Access-Control-Request-Method": "POST"}
    assert (
        "access-control-allow-origin" not in api.http.options("/flow_runs/", headers=asking).headers
    )
    assert api.call("/admin/settings")["server"]["analytics_enabled"] is False
    family = psutil.Process(process.pid).children
    listening = [
        c for p in family(recursive=True) for c in p.net_connections() if c.status == "LISTEN"
    ]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}

    def gpu_workers():
        return [
            child
            for child in family()
            if child.is_running() and child.status() != "zombie" and "gpu" in child.cmdline()
        ]

    (worker,) = gpu_workers()
    worker.kill()
    wait_for(lambda: set(gpu_workers()) - {worker}, "a new worker")
    wait_for(lambda: api.call("/work_pools/gpu/workers/filter", {}), "a heartbeat")
    assert "FAULT" not in petri("doctor")

    started = family(recursive=True)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    assert not psutil.wait_procs(started, timeout=5)[1]
    assert "Run `petri up`" in petri("doctor", fails=True, output="stdout")


def test_a_port_in_use_is_explained(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in petri("up", "--port", taken.getsockname()[1], fails=True)


def test_a_server_fault_with_no_words_is_named_by_its_kind(monkeypatch):
    from petri_flows import remote

    monkeypatch.setattr(remote, "get_client", lambda **_: nullcontext())
    with pytest.raises(UnavailableError, match="ReadTimeout"), remote.connected("http://server"):
        raise httpx.ReadTimeout("")
