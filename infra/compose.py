"""Reads the compose file, with Compose itself, and restates each service for this host.

Only places change: a mount becomes a folder, and a service's name the address that it publishes.
"""

import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from infra.env_file import reachable
from infra.programs import COMPOSE, programs
from petri_core.errors import PetriError

# What a process needs of this host: its language, certificates, proxies, card and thread limits.
INHERITED = re.compile(
    r"LANG|LC_\w+|TMPDIR|LD_LIBRARY_PATH|SSL_CERT_\w+|\w+_CA_BUNDLE|(?i:(https?|no)_proxy)"
    r"|(CUDA|HF|OMP|OPENBLAS)_\w+"
)


@dataclass(frozen=True, kw_only=True)
class Service:
    name: str
    command: list[str]
    environment: dict[str, str]
    health_check: list[str]
    needs: list[str]
    ports: list[tuple[str, int]]
    volumes: list[Path]
    scratch: Path
    """Its home and working folder. As in a new container, it is empty at each start."""
    restarts: bool
    stop_signal: signal.Signals
    stop_seconds: float
    from_conda: bool


def configuration(root: Path, *options: str) -> dict[str, Any]:
    """The compose file with `.env` filled in, so it holds the secrets."""
    command = [str(programs(COMPOSE) / "docker-compose"), *options, "config", "--format", "json"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    if done.returncode:
        # Compose quotes a line of .env that it cannot read, and the line may be a secret.
        cause = re.sub(r"(\.env: line \d+).*", r"\1 is not NAME=value", done.stderr, flags=re.S)
        raise PetriError(f"Compose refuses its files: {cause.strip().splitlines()[-1]}")
    return dict(json.loads(done.stdout.replace("$$", "$")))


def services(root: Path, data: Path) -> list[Service]:
    """Those of the chosen profile, each after the ones that it depends on."""
    written = configuration(root)["services"]
    order = TopologicalSorter({name: each.get("depends_on", {}) for name, each in written.items()})
    return [_restated(name, written, data) for name in order.static_order()]


def _restated(name: str, written: dict[str, Any], data: Path) -> Service:
    service = written[name]
    scratch = data / "scratch" / name
    mounts = service.get("volumes", [])
    # A bind's source is a full path already, which `/` keeps.
    folders = {mount["target"]: data / "volumes" / mount["source"] for mount in mounts}
    folders |= {entry.split(":")[0]: scratch for entry in service.get("tmpfs", [])}
    published: dict[str, str] = {
        f"{other}:{port['target']}": f"{reachable(port['host_ip'])}:{port['published']}"
        for other, each in written.items()
        for port in each.get("ports", [])
    }
    ports = [(str(port["host_ip"]), int(port["published"])) for port in service.get("ports", [])]

    def here(value: str) -> str:
        for target, folder in folders.items():
            if value == target or value.startswith(f"{target}/"):
                return f"{folder}{value.removeprefix(target)}"
        if value == "0.0.0.0":
            return ports[0][0]
        for address, port in ports:
            value = re.sub(rf"\b0\.0\.0\.0:{port}$", f"{address}:{port}", value)
        return re.sub(r"(?<=[/@])[\w-]+:\d+\b", lambda at: published.get(at[0], at[0]), value)

    package = service["build"].get("args", {}).get("PACKAGE")
    path = [data / "bin", *([programs(package)] if package else []), Path(sys.executable).parent]
    environment = {key: value for key, value in os.environ.items() if INHERITED.fullmatch(key)}
    direct = [environment.get("no_proxy"), *sorted({at.split(":")[0] for at in published.values()})]
    environment |= {
        "PATH": os.pathsep.join([*map(str, path), os.environ.get("PATH", os.defpath)]),
        "HOME": str(scratch),
        "PYTHONUNBUFFERED": "1",
        "no_proxy": ",".join(filter(None, direct)),
    }
    environment |= {k: here(v) for k, v in service["environment"].items() if v is not None}
    return Service(
        name=name,
        command=[here(word) for word in service["command"]],
        environment=environment,
        health_check=[here(word) for word in service.get("healthcheck", {}).get("test", [])[1:]],
        needs=list(service.get("depends_on", {})),
        ports=ports,
        volumes=[folders[mount["target"]] for mount in mounts if mount["type"] == "volume"],
        scratch=scratch,
        restarts=service["restart"] != "no",
        stop_signal=signal.Signals[service.get("stop_signal", "SIGTERM")],
        stop_seconds=_seconds(service.get("stop_grace_period", "10s")),
        from_conda=bool(package),
    )


def _seconds(duration: str) -> float:
    """From Compose's form, such as 1m30s."""
    units = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
    return sum(float(n) * units[unit] for n, unit in re.findall(r"([\d.]+)(ms|[hms])", duration))
