"""The compose file's own commands and variables, run as processes."""

import base64
import io
import json
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil
import pytest
from minio.commonconfig import ENABLED, Filter
from minio.lifecycleconfig import Expiration, LifecycleConfig, Rule
from psycopg import OperationalError
from psycopg.errors import InsufficientPrivilege

from infra.compose import services
from infra.env_file import PASSWORDS, PORTS
from petri_core.storage.database import _lock_number
from tests.deployment.lab_host import run_module
from tests.support.bench import photo
from tests.support.servers import wait_for

pytestmark = pytest.mark.xdist_group("stack")

SCORED = "SELECT object_key, label FROM current_predictions WHERE status = 'scored' ORDER BY 1"


@pytest.fixture(scope="module")
def night(stack):
    """Staff upload, and one retrain runs on both pools. Gives the command lines seen meanwhile."""
    staff = stack.s3("staff", "STAFF_PASSWORD")
    photos = {f"labelled/cream/{n}.jpg": photo(n, 0) for n in range(15)}
    photos |= {f"labelled/red/{n}.jpg": photo(n, 1) for n in range(15, 30)}
    photos |= {"unlabelled/a.jpg": photo(50, 0), "unlabelled/b.jpg": photo(51, 1)}
    for key, data in photos.items():
        staff.put_object("petri", key, io.BytesIO(data), len(data))
    command = [stack.root / "infra" / "petri", "retrain", "--model", "dinov2-probe"]
    lines = set()
    with (stack.root / "retrain-output").open("w") as output:
        retrain = subprocess.Popen(command, stdout=output, stderr=output)

    def ended():
        for process in stack.processes():
            with suppress(psutil.Error):
                lines.add(" ".join(process.cmdline()))
        return retrain.poll() is not None

    wait_for(ended, "the night", 600)
    assert retrain.returncode == 0, (stack.root / "retrain-output").read_text()
    return lines


def scored(stack):
    with stack.sql("petri_reader", "READER_PASSWORD") as reader:
        return reader.execute(SCORED).fetchall()


def setup_again(stack, **changes):
    (setup,) = (each for each in services(stack.root, stack.root) if each.name == "setup")
    command = [sys.executable, "-m", "petri_cli", *setup.command[1:]]
    return subprocess.run(command, env=setup.environment | changes, capture_output=True, text=True)


def test_a_night_turns_staffs_uploads_into_rows_for_the_reader(stack, night):
    assert scored(stack) == [("unlabelled/a.jpg", "cream"), ("unlabelled/b.jpg", "red")]
    runs = {run["name"]: run for run in stack.api("POST", "flow_runs/filter", {})}
    assert runs["retrain classify"]["work_pool_name"] == "cpu"
    assert runs["train dinov2-probe"]["work_pool_name"] == "gpu"
    assert "dinov2-probe" in stack.petri("status")
    assert [path.name for path in (stack.root / "config").iterdir()] == ["petri.toml"], "read-only"


def test_the_promotion_is_told_at_the_address_in_env(stack, night):
    wait_for(lambda: any("dinov2-probe" in text for text in stack.chat.messages), "a notice")


def test_the_backup_has_a_schedule_and_lands_in_the_folder_in_env(stack, night):
    assert stack.api("GET", "deployments/name/backup/backup")["schedules"]
    run = stack.start_run("backup")
    ending = wait_for(lambda: stack.ending(run), "the backup")
    assert ending["type"] == "COMPLETED", ending["message"]
    assert any(stack.backups.iterdir())


def test_no_secret_is_in_a_log_an_artifact_a_bundle_or_a_command_line(stack, night):
    admin = stack.s3("admin", "ADMIN_S3_PASSWORD")
    files = [*stack.root.glob(".services/logs/*"), *stack.root.glob("*output")]
    files += [path for path in stack.backups.rglob("*") if path.is_file()]
    places = {str(path): path.read_bytes() for path in files}
    places["command lines"] = "\n".join(night).encode()
    for kind in ("logs", "artifacts", "flow_runs", "task_runs", "deployments", "work_pools"):
        found = stack.api("POST", f"{kind}/filter", {})
        assert found, kind
        places[kind] = json.dumps(found).encode()
    for entry in admin.list_objects("petri", recursive=True):
        with admin.get_object("petri", entry.object_name) as response:
            places[entry.object_name] = response.read()
    assert any(place.startswith("system/models/") for place in places)
    assert any(place.endswith("cpu-worker.log") for place in places)
    secrets = {name: stack.env[name].encode() for name in PASSWORDS}
    secrets["the UI's header"] = base64.b64encode(b"staff:" + secrets["UI_PASSWORD"])
    secrets["PETRI_NOTIFY_URL"] = stack.chat.token.encode()
    assert not [(at, name) for at in places for name in secrets if secrets[name] in places[at]]


@pytest.mark.parametrize("pool", ["cpu", "gpu"])
def test_a_running_worker_holds_no_admins_password(stack, pool):
    variables = str(stack.service(f"--pool {pool}").environ())
    held = {name for name in PASSWORDS if stack.env[name] in variables}
    assert held == {"UI_PASSWORD", "WORKER_DB_PASSWORD", "WORKER_S3_PASSWORD"}


def test_nothing_listens_beyond_loopback(stack):
    listening = set()
    for process in stack.processes():
        with suppress(psutil.NoSuchProcess):
            sockets = process.net_connections()
            listening |= {tuple(each.laddr) for each in sockets if each.status == "LISTEN"}
    assert {port for _, port in listening} >= {int(stack.env[f"{name}_PORT"]) for name in PORTS}
    assert {address for address, _ in listening} <= {"127.0.0.1", "::1"}


@pytest.mark.parametrize("login", [None, ("staff", ""), ("staff", "not-the-password")])
def test_the_api_refuses_anyone_without_the_login(stack, login):
    url = f"{stack.url('UI')}/api/deployments/filter"
    assert httpx.post(url, auth=login, trust_env=False).status_code == 401


@pytest.mark.parametrize(("service", "own"), [("UI", "UI"), ("S3", "CONSOLE")])
def test_no_other_sites_page_may_call_a_server(stack, service, own):
    def allowed(origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        url = f"{stack.url(service)}/api/deployments/filter"
        answer = httpx.options(url, headers=headers, trust_env=False)
        return "access-control-allow-origin" in answer.headers

    assert allowed(stack.url(own))
    assert not allowed("https://elsewhere.example")


def test_the_server_is_on_postgresql_with_telemetry_off(stack):
    assert not stack.api("GET", "admin/settings")["server"]["analytics_enabled"]
    with stack.sql("prefect", "SERVER_DB_PASSWORD", "prefect") as server:
        assert set(server.execute("SELECT name FROM work_pool")) == {("cpu",), ("gpu",)}


def test_the_night_has_the_admins_schedule_in_the_labs_time_zone(stack):
    nights = stack.api("GET", "deployments/name/retrain/retrain")["schedules"]
    assert [(night["schedule"]["cron"], night["schedule"]["timezone"]) for night in nights] == [
        ("0 2 29 2 *", "Pacific/Auckland")
    ] * 2


def test_a_pool_with_no_worker_fails_its_health_check(stack):
    stack.api("POST", "work_pools/", {"name": "deserted", "type": "process"})
    command = [sys.executable, stack.root / "infra" / "bin" / "healthy", "pool", "deserted"]
    variables = stack.service("--pool cpu").environ()
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 1
    assert "no worker" in done.stderr


def test_a_second_stack_in_the_same_folder_is_refused(stack):
    assert "already running" in run_module(stack.root, "infra.stack").stderr
    assert (stack.root / ".services" / "running").stat().st_mode & 0o077 == 0


def test_setup_again_mends_the_rights_and_keeps_the_admins_own_rule(stack):
    admin = stack.s3("admin", "ADMIN_S3_PASSWORD")
    ours = admin.get_bucket_lifecycle("petri")
    theirs = Rule(ENABLED, Filter(prefix="scans/"), "theirs", expiration=Expiration(days=9))
    admin.set_bucket_lifecycle("petri", LifecycleConfig([theirs, *ours.rules]))
    with stack.sql("petri", "WORKER_DB_PASSWORD") as owner:
        owner.execute("GRANT SELECT ON photos TO petri_reader")
        owner.execute("REVOKE SELECT ON prediction_log FROM petri_reader")
    done = setup_again(stack)
    rules = admin.get_bucket_lifecycle("petri").rules
    admin.set_bucket_lifecycle("petri", ours)
    assert done.returncode == 0, done.stderr
    assert rules == [theirs, *ours.rules]
    with stack.sql("petri_reader", "READER_PASSWORD") as reader:
        reader.execute("SELECT * FROM prediction_log")
        with pytest.raises(InsufficientPrivilege):
            reader.execute("SELECT * FROM photos")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ADMIN_DB_PASSWORD", "not-the-password"),
        ("ADMIN_S3_PASSWORD", "not-the-password"),
        ("STAFF_PASSWORD", "tiny"),
        ("READER_PASSWORD", ""),
    ],
)
def test_setup_names_a_wrong_password_in_one_line(stack, name, value):
    done = setup_again(stack, **{name: value})
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert name in done.stderr
    assert not any(
        secret in done.stderr for secret in [value or "\0", *map(stack.env.get, PASSWORDS)]
    )


def test_a_worker_that_outlived_the_server_and_one_that_was_killed_both_work_again(stack):
    def heard(pool):
        workers = stack.api("POST", f"work_pools/{pool}/workers/filter", {})
        return {worker["name"] for worker in workers}

    before = heard("gpu")
    for process in [stack.service("server start"), stack.service("--pool gpu")]:
        process.kill()

    def answers():
        with suppress(httpx.HTTPError):
            return stack.api("GET", "ready")

    wait_for(answers, "the server")
    run = stack.start_run("score")
    ending = wait_for(lambda: stack.ending(run), "a run after the outage")
    assert ending["type"] == "COMPLETED", ending["message"]
    wait_for(lambda: heard("gpu") - before, "a new gpu worker")


def test_ctrl_c_stops_all_mid_run_and_a_start_with_a_new_env_finds_the_data(stack, night):
    before = scored(stack)
    holder = stack.sql("petri", "WORKER_DB_PASSWORD")
    holder.execute("SELECT pg_advisory_lock(%s)", [_lock_number("score")])
    run = stack.start_run("score")
    waiting = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    wait_for(lambda: holder.execute(waiting).rowcount, "a run to wait for the lock")
    processes = stack.processes()

    assert stack.stop() == 0
    holder.close()
    assert "was killed" not in stack.output.read_text()
    wait_for(lambda: not any(map(is_alive, processes)), "every process to end", 10)

    old_password = stack.env["READER_PASSWORD"]
    (stack.root / ".env").unlink()
    stack.write_env()
    stack.start()
    assert wait_for(lambda: stack.ending(run), "the run to end")["type"] == "CRASHED"
    assert scored(stack) == before
    assert stack.s3("staff", "STAFF_PASSWORD").stat_object("petri", "unlabelled/a.jpg").size
    stack.env["OLD"] = old_password
    with pytest.raises(OperationalError, match="password authentication failed"):
        stack.sql("petri_reader", "OLD")


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
