"""What can be held of the Docker set-up with no Docker engine: Compose's and hadolint's reading."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from infra import env_file
from infra.compose import configuration, services
from infra.env_file import GPU_WORKERS, PASSWORDS, ROOT
from infra.programs import MINIO, POSTGRESQL
from petri_core.errors import PetriError
from tests.deployment.lab_host import edit_env

DOCKERFILES = sorted((ROOT / "infra").glob("*.Dockerfile"))
WORKERS_SECRETS = {"UI_PASSWORD", "WORKER_DB_PASSWORD", "WORKER_S3_PASSWORD"}


@pytest.fixture
def variables(host):
    return env_file.prepare(host)


@pytest.fixture
def written(host, variables):
    with_card, without = (configuration(host, "--profile", name) for name in ("gpu", "no-gpu"))
    return with_card["services"] | without["services"]


def secrets_in(value, variables):
    return {name for name in PASSWORDS if variables[name] in json.dumps(value)}


@pytest.mark.parametrize("name", PASSWORDS)
def test_compose_starts_nothing_while_a_password_is_empty(host, variables, name):
    edit_env(host, **{name: ""})
    with pytest.raises(PetriError, match=name):
        configuration(host)


def test_a_broken_line_of_env_is_named_but_not_quoted(host, variables):
    edit_env(host, PETRI_NOTIFY_URL="'mailtos://me:hush-hush@example.org")
    with pytest.raises(PetriError, match=r"line \d+") as refusal:
        configuration(host)
    assert "hush" not in str(refusal.value)


def test_each_service_holds_only_the_secrets_that_it_needs(written, variables):
    held = {name: secrets_in(service, variables) for name, service in written.items()}
    assert held == {
        "postgres": {"ADMIN_DB_PASSWORD"},
        "minio": {"ADMIN_S3_PASSWORD"},
        "setup": set(PASSWORDS) - {"UI_PASSWORD"},
        "server": {"SERVER_DB_PASSWORD", "UI_PASSWORD"},
        **dict.fromkeys(
            ["deploy", "cpu-worker", "gpu-worker", "gpu-worker-no-card"], WORKERS_SECRETS
        ),
    }


def test_only_the_deploy_step_is_given_the_notification_address(host, variables):
    address = "mailtos://me:pa$word@example.org/?to=lab@example.org"
    edit_env(host, PETRI_NOTIFY_URL=f"'{address}'")
    given = {s.name: s.environment.get("PETRI_NOTIFY_URL") for s in services(host, host)}
    assert {name: url for name, url in given.items() if url} == {"deploy": address}


def test_ports_are_on_loopback_until_the_admin_opens_one(host, variables):
    def published():
        everything = configuration(host)["services"].values()
        return {p["target"]: p["host_ip"] for each in everything for p in each.get("ports", [])}

    closed = dict.fromkeys(env_file.PORTS.values(), "127.0.0.1")
    edit_env(host, UI_ADDRESS="", CONSOLE_ADDRESS="", S3_ADDRESS="", DB_ADDRESS="")
    assert published() == closed
    edit_env(host, CONSOLE_ADDRESS="0.0.0.0")
    assert published() == closed | {9001: "0.0.0.0"}
    (minio,) = (service for service in services(host, host) if service.name == "minio")
    assert minio.command[-2:] == ["--address=127.0.0.1:9000", "--console-address=0.0.0.0:9001"]


@pytest.mark.parametrize("profile", GPU_WORKERS)
def test_a_profile_has_one_gpu_worker_at_most_and_only_gpu_reserves_a_card(
    host, variables, profile
):
    edit_env(host, COMPOSE_PROFILES=profile)
    chosen = configuration(host)["services"]
    workers = [name for name in chosen if chosen[name]["command"] == ["petri", "worker", "gpu"]]
    assert workers == [name for name in [GPU_WORKERS[profile]] if name]
    assert ('"driver": "nvidia"' in json.dumps(chosen)) == (profile == "gpu")


def test_compose_refuses_both_gpu_workers_at_once(host, variables):
    with pytest.raises(PetriError, match="already in use"):
        configuration(host, "--profile", "gpu", "--profile", "no-gpu")


def test_whatever_keeps_running_is_checked_and_restarted(written):
    for name, service in written.items():
        once = name in ("setup", "deploy")
        assert service["restart"] == ("no" if once else "unless-stopped"), name
        assert ("healthcheck" in service) != once, name


def test_backups_go_to_the_folder_that_the_admin_names(host, variables):
    edit_env(host, BACKUP_FOLDER=host / "nas")
    (worker,) = (service for service in services(host, host) if service.name == "cpu-worker")
    assert worker.environment["PETRI_BACKUP_FOLDER"] == str(host / "nas")


def test_a_gpu_host_runs_the_same_worker_with_only_the_workers_secrets(host, written, variables):
    lines = [f"{name}={variables[name]}" for name in [*WORKERS_SECRETS, "PETRI_TIMEZONE"]]
    lines += ["LAB_HOST=lab", "COMPOSE_PROJECT_NAME=petri"]
    (host / ".env").write_text("\n".join(lines))
    options = "--project-directory", ".", "--file", "infra/gpu-host.yml"
    (there,) = configuration(host, *options)["services"].values()
    here = json.loads(
        re.sub(r"(?<=[/@])[\w.]+(?=:\d{4}\b)", "lab", json.dumps(written["gpu-worker"]))
    )
    for only_here in ("container_name", "depends_on", "profiles"):
        del here[only_here]
    assert there == here


def test_the_images_have_the_servers_that_the_tests_run(written):
    packages = [written[name]["build"]["args"]["PACKAGE"] for name in ("postgres", "minio")]
    assert packages == [POSTGRESQL, MINIO]


def test_hadolint_finds_no_fault_in_the_dockerfiles(written):
    assert {ROOT / each["build"]["dockerfile"] for each in written.values()} == set(DOCKERFILES)
    hadolint = Path(sys.executable).with_name("hadolint")
    done = subprocess.run([hadolint, *DOCKERFILES], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("dockerfile", DOCKERFILES, ids=lambda path: path.stem)
def test_an_image_has_a_pinned_base_and_does_not_run_as_root(dockerfile):
    text = dockerfile.read_text()
    for base in re.findall(r"(?m)^FROM (\S+)", text):
        assert re.search(r":\d+\.\d+\.\d+", base)
    assert re.findall(r"(?m)^USER (\S+)", text.rpartition("\nFROM ")[2]) == ["10001:10001"]


def test_what_dockerignore_lets_through_is_enough_to_build_petri(tmp_path):
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    assert next(line for line in lines if not line.startswith("#")) == "*"
    for name in (line[1:] for line in lines if line.startswith("!")):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "."]
    subprocess.run(command, cwd=tmp_path, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    built = set(zipfile.ZipFile(wheel).namelist())
    assert {"petri_cli/setup.py", "petri_flows/flows.py"} <= built
    assert "petri_core/storage/migrations/env.py" in built
