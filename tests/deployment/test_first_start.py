"""The secrets, and what the admin is told when a start cannot work."""

import os
import re
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from infra import env_file
from infra.env_file import PASSWORDS
from petri_core.errors import PetriError
from petri_core.settings import Settings, load_settings
from tests.deployment.lab_host import edit_env, run_module
from tests.support.bench import petri
from tests.support.servers import free_port


def test_no_two_passwords_are_the_same_in_one_lab_or_in_two(tmp_path_factory):
    labs = [env_file.prepare(tmp_path_factory.mktemp("lab")) for _ in range(2)]
    assert len({lab[name] for lab in labs for name in PASSWORDS}) == 2 * len(PASSWORDS)


@pytest.mark.parametrize("umask", [0o000, 0o077])
def test_only_the_admin_reads_the_secrets_and_the_containers_read_the_settings(host, umask):
    before = os.umask(umask)
    try:
        env_file.prepare(host)
    finally:
        os.umask(before)
    modes = {".env": 0o600, "config": 0o755, "config/petri.toml": 0o644}
    assert {name: stat.S_IMODE((host / name).stat().st_mode) for name in modes} == modes
    assert [path.name for path in host.glob(".env*")] == [".env"]


def test_a_second_start_changes_neither_file(host):
    env_file.prepare(host)
    edit_env(host, UI_PORT="4300  # moved")
    (host / "config" / "petri.toml").write_text("seed = 3")
    before = (host / ".env").read_text()
    assert env_file.prepare(host)["UI_PORT"] == "4300"
    assert (host / ".env").read_text() == before
    assert (host / "config" / "petri.toml").read_text() == "seed = 3"


def test_the_examples_in_the_first_settings_are_real_ones_with_their_defaults(home):
    examples = re.findall(r"(?m)^# (\w+ = .*)", env_file.SETTINGS)
    home.mkdir()
    (home / "petri.toml").write_text("\n".join(examples))
    assert examples
    assert load_settings().model_dump() == Settings().model_dump()


def test_the_lab_starts_in_the_hosts_time_zone(host, monkeypatch):
    monkeypatch.setenv("TZ", "America/Argentina/Salta")
    assert env_file.prepare(host)["PETRI_TIMEZONE"] == "America/Argentina/Salta"


def test_secrets_that_others_can_read_stop_the_start(host):
    env_file.prepare(host)
    (host / ".env").chmod(0o644)
    with pytest.raises(PetriError, match="chmod 600"):
        env_file.prepare(host)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("STAFF_PASSWORD", "agar"),
        ("WORKER_DB_PASSWORD", "long-enough@but/no-url"),
        ("COMPOSE_PROFILES", "gpu,no-gpu"),
        ("UI_PORT", "443"),
        ("S3_PORT", "9001"),
        ("DB_ADDRESS", "everyone"),
        ("UI_URL", "petri.example.org"),
        ("BACKUP_FOLDER", "/no/such/disk"),
        ("PETRI_UNREVIEWED_ACCURACY", "0.9"),
    ],
)
def test_a_wrong_value_is_named_and_never_shown(host, name, value):
    env_file.prepare(host)
    edit_env(host, **{name: value})
    with pytest.raises(PetriError, match=name) as refusal:
        env_file.prepare(host)
    assert value not in str(refusal.value).replace(str(host), "")


def test_without_docker_the_admin_is_sent_to_make_stack(host):
    done = run_module(host, "infra.containers", PATH=str(host))
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert "make stack" in done.stderr


def test_make_docker_needs_no_installed_package(host):
    command = [host / ".venv/bin/python", "-S", "-c", "import infra.containers"]
    subprocess.run(command, cwd=env_file.ROOT, check=True)


def test_a_port_in_use_is_named_before_anything_starts(host):
    env_file.prepare(host)
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = other.getsockname()[1]
        ports = {f"{name}_PORT": free_port() for name in env_file.PORTS}
        edit_env(host, **ports | {"UI_PORT": taken})
        with tempfile.TemporaryDirectory(prefix="petri-test-") as data:
            Path(data).chmod(0o711)
            (host / ".services").symlink_to(data)
            done = run_module(host, "infra.stack")
            assert not list((host / ".services").glob("logs/*"))
    assert done.stderr.startswith(f"Error: server cannot listen on 127.0.0.1:{taken}")


@pytest.mark.parametrize("killed", [False, True])
def test_a_command_says_so_when_nothing_runs(host, killed):
    if killed:
        (host / ".services").mkdir()
        (host / ".services" / "running").write_text("{}")
    done = subprocess.run([host / "infra" / "petri", "status"], capture_output=True, text=True)
    assert done.stderr.startswith("Error: The lab is not running.")


def test_setup_says_that_an_embedded_lab_needs_none(home):
    assert "Only PostgreSQL and MinIO" in petri("setup", fails=True)
