"""Starts a compose service as a plain process, as much like its container as can be."""

import os
import shutil
import subprocess
from contextlib import suppress
from functools import partial
from typing import Any

from infra.compose import Service
from infra.programs import unprivileged
from petri_flows.supervisor import Program

CHECK_SECONDS = 10


def as_program(service: Service) -> Program:
    return Program(
        name=service.name,
        command=service.command,
        before_start=partial(_before_start, service),
        is_healthy=partial(_is_healthy, service),
        needs=service.needs,
        restarts=service.restarts,
        stop_signal=service.stop_signal,
        stop_seconds=service.stop_seconds,
    )


def _before_start(service: Service) -> dict[str, Any]:
    # Python itself may lie where only root can read, so only the servers change their user.
    account = unprivileged() if service.from_conda else {}
    shutil.rmtree(service.scratch, ignore_errors=True)
    for folder in (service.scratch, *service.volumes):
        folder.mkdir(mode=0o700, exist_ok=True)
        if account:
            os.chown(folder, account["user"], account["group"])
    return {"env": service.environment, "cwd": service.scratch, **account}


def _is_healthy(service: Service) -> bool:
    with suppress(subprocess.TimeoutExpired):
        check, variables = service.health_check, service.environment
        done = subprocess.run(check, env=variables, capture_output=True, timeout=CHECK_SECONDS)
        return done.returncode == 0
    return False
