"""PostgreSQL, MinIO and Compose from conda-forge, installed without conda, Docker or root."""

import asyncio
import os
import pwd
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import site_cache_path, user_cache_path
from rattler import VirtualPackage, install, solve

from petri_core.fingerprint import fingerprint

POSTGRESQL = "postgresql=18.6"
MINIO = "minio-server=2025.01.20.14.49.07"
COMPOSE = "docker-compose=5.5.1"


def programs(*packages: str) -> Path:
    """The folder that has the packages' programs."""
    # What root installs must be readable by the account that PostgreSQL runs as.
    cache = site_cache_path("petri") if os.geteuid() == 0 else user_cache_path("petri")
    prefix = cache / fingerprint(packages)
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "installed").exists():
            asyncio.run(_install(packages, prefix, cache / "packages"))
            (prefix / "installed").touch()
    return prefix / "bin"


def unprivileged() -> dict[str, Any]:
    """Arguments for `subprocess`. PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


async def _install(packages: tuple[str, ...], prefix: Path, cache: Path) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=cache, show_progress=False)
