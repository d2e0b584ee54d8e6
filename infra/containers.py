"""`make docker`: writes the secrets on first use, builds the images and starts the services."""

import shutil
import subprocess
import sys

from infra.env_file import GPU_WORKERS, ROOT, prepare, welcome
from petri_core.errors import PetriError, explained


def start() -> None:
    if not shutil.which("docker"):
        raise PetriError("Docker is not installed. Install it, or run `make stack` without it.")
    for trial, remedy in (
        (["compose", "version"], "Docker lacks its Compose plugin. Install that."),
        (["info"], "Docker does not answer. Start it, and check that this user may use it."),
    ):
        if subprocess.run(["docker", *trial], capture_output=True).returncode:
            raise PetriError(remedy)
    variables = prepare(ROOT)
    _compose("build")
    # `up` leaves alone the worker of a profile that is no longer chosen.
    for profile, worker in GPU_WORKERS.items():
        if worker and profile != variables["COMPOSE_PROFILES"]:
            _compose("--profile", profile, "rm", "--stop", "--force", worker)
    _compose("up", "--detach", "--wait", "--remove-orphans")
    print(welcome(variables))


def _compose(*arguments: str) -> None:
    if subprocess.run(["docker", "compose", *arguments], cwd=ROOT).returncode:
        raise PetriError(
            f"`docker compose {' '.join(arguments)}` failed. "
            "If a service did not start, `docker compose logs SERVICE` says why."
        )


if __name__ == "__main__":
    try:
        start()
    except (PetriError, OSError) as error:
        sys.exit(f"Error: {explained(error)}")
