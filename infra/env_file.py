"""The files that the admin owns: `.env`, with the secrets, and `config/petri.toml`.

A host with Docker installs nothing of petri, so this needs only the standard library.
"""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from petri_core.errors import PetriError

ROOT = Path(__file__).resolve().parents[1]

PASSWORDS = {
    "UI_PASSWORD": "The Prefect UI. Type staff:<password> in its one box.",
    "STAFF_PASSWORD": "MinIO's console, as `staff`.",
    "READER_PASSWORD": "PostgreSQL, as `petri_reader`, for the systems that read the views.",
    "WORKER_DB_PASSWORD": "PostgreSQL, as `petri`, for the workers.",
    "WORKER_S3_PASSWORD": "MinIO, as `petri`, for the workers.",
    "SERVER_DB_PASSWORD": "PostgreSQL, as `prefect`, for the Prefect server.",
    "ADMIN_DB_PASSWORD": "PostgreSQL, as the superuser `postgres`.",
    "ADMIN_S3_PASSWORD": "MinIO, as the root user `admin`.",
}
# The `gpu` pool's worker on this host, by profile.
GPU_WORKERS = {"gpu": "gpu-worker", "no-gpu": "gpu-worker-no-card", "gpu-elsewhere": None}
PORTS = {"UI": 4200, "CONSOLE": 9001, "S3": 9000, "DB": 5432}
PASSED_ON = {"PETRI_TIMEZONE", "PETRI_NOTIFY_URL"}

TEMPLATE = """\
# This lab's secrets and addresses. Keep a copy somewhere safe. docs/deployment.md has the rest.
# After a change, run `make docker` or `make stack` again.

# gpu: train on this host's NVIDIA card. no-gpu: on its processor. gpu-elsewhere: on other hosts.
COMPOSE_PROFILES=no-gpu
PETRI_TIMEZONE={zone}
# An Apprise URL for promotions and failures. Keep the single quotes.
#PETRI_NOTIFY_URL='mailtos://user:password@example.org'
# A folder on this host, for nightly backups. The cpu worker sees it as /backups.
#BACKUP_FOLDER=/mnt/backups/petri

# 127.0.0.1 lets in only this host; 0.0.0.0 lets in the whole network.
{ports}
# Where people reach the Prefect UI and MinIO's console, when not at 127.0.0.1.
#UI_URL=https://petri.example.org
#CONSOLE_URL=https://photos.example.org

{passwords}"""

SETTINGS = """\
# petri's settings, for every worker on this host. A run reads them when it starts.
# After a change to a schedule or to the list of models, run `make docker` or `make stack` again.
# docs/settings.md lists them all.

# retrain_cron = "0 2 * * *"
# unreviewed_accuracy = 0.95
"""


def prepare(root: Path) -> dict[str, str]:
    """Writes whichever file is missing. Returns the variables, once they are known to be sound."""
    config = root / "config"
    if not (config / "petri.toml").exists():
        config.mkdir(exist_ok=True)
        (config / "petri.toml").write_text(SETTINGS)
        # The containers' user is not the admin, whose umask may shut it out.
        config.chmod(0o755)
        (config / "petri.toml").chmod(0o644)
    path = root / ".env"
    if not path.exists():
        _write(path)
        print(f"Wrote new passwords to {path}.")
    if path.stat().st_mode & 0o077:
        raise PetriError(f"Other users can read the passwords. Run: chmod 600 {path}")
    variables = read(path)
    _check(variables, path)
    return variables


def read(path: Path) -> dict[str, str]:
    """As in Compose, the shell's variables win."""
    return _written(path) | dict(os.environ)


def _written(path: Path) -> dict[str, str]:
    line = r"""^(?:export +)?(\w+) *= *(?:'(.*)'|"(.*)"|(.*?))(?: +#.*)?[ \t]*$"""
    found = re.findall(line, path.read_text(encoding="utf-8-sig"), re.MULTILINE)
    return {name: "".join(forms) for name, *forms in found}


def welcome(variables: dict[str, str]) -> str:
    def at(name: str) -> str:
        address = variables.get(f"{name}_ADDRESS") or "127.0.0.1"
        return f"{reachable(address)}:{variables.get(f'{name}_PORT') or PORTS[name]}"

    ui, console = (variables.get(f"{n}_URL") or f"http://{at(n)}" for n in ("UI", "CONSOLE"))
    return (
        f"Prefect UI  {ui}  (type staff:<UI_PASSWORD>)\n"
        f"Photos      {console}  (user staff, STAFF_PASSWORD)\n"
        f"SQL views   postgresql://petri_reader@{at('DB')}/petri  (READER_PASSWORD)\n"
        "The passwords are in .env. For commands, try: infra/petri status"
    )


def reachable(listening: str) -> str:
    """Where this host finds a service that listens on that address."""
    return "127.0.0.1" if listening == "0.0.0.0" else listening


def _write(path: Path) -> None:
    text = TEMPLATE.format(
        zone=_time_zone(),
        ports="".join(f"{n}_ADDRESS=127.0.0.1\n{n}_PORT={port}\n" for n, port in PORTS.items()),
        passwords="".join(
            f"# {use}\n{name}={secrets.token_hex(16)}\n" for name, use in PASSWORDS.items()
        ),
    )
    # The draft has mode 600. A link appears whole or not at all, and replaces nothing.
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".env.") as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)


def _time_zone() -> str:
    for hint in (os.environ.get("TZ", ""), os.path.realpath("/etc/localtime")):
        name = hint.rpartition("zoneinfo/")[2]
        if re.fullmatch(r"[A-Z][A-Za-z]+/[\w+/-]+", name):
            return name
    return "UTC"


def _check(variables: dict[str, str], path: Path) -> None:
    for name in PASSWORDS:
        # They go into URLs as they are. MinIO takes no more than 40 characters.
        if not re.fullmatch(r"[A-Za-z0-9._~-]{12,40}", variables.get(name, "")):
            raise PetriError(f"{name} in {path} must be 12 to 40 letters, digits and . _ ~ -")
    if variables.get("COMPOSE_PROFILES") not in GPU_WORKERS:
        raise PetriError(f"COMPOSE_PROFILES in {path} must be one of: {', '.join(GPU_WORKERS)}.")
    taken: dict[int, str] = {}
    for name, default in PORTS.items():
        port = variables.get(f"{name}_PORT") or str(default)
        if not (port.isdecimal() and 1024 <= int(port) <= 65535):
            raise PetriError(f"{name}_PORT in {path} must be a number from 1024 to 65535.")
        if (other := taken.setdefault(int(port), name)) != name:
            raise PetriError(f"{other}_PORT and {name}_PORT in {path} must differ.")
        if not re.fullmatch(r"(\d{1,3}(\.\d{1,3}){3})?", variables.get(f"{name}_ADDRESS", "")):
            raise PetriError(f"{name}_ADDRESS in {path} must be an IPv4 address, such as 0.0.0.0.")
        if not re.fullmatch(r"(https?://[^/@\s]+)?", variables.get(f"{name}_URL", "")):
            raise PetriError(f"{name}_URL in {path} must look like https://host, with no path.")
    folder = variables.get("BACKUP_FOLDER")
    # Docker would make a missing one, on the local disk and for root alone.
    if folder and not (folder.startswith("/") and Path(folder).is_dir()):
        raise PetriError(f"BACKUP_FOLDER in {path} must be the full path of a folder that exists.")
    # Compose would pass over it in silence.
    for name in sorted(_written(path).keys() - PASSED_ON):
        if name.startswith("PETRI_"):
            raise PetriError(f"{name} in {path} reaches no service. Set it in config/petri.toml.")
