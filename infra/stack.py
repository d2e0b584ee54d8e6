"""`make stack`: the compose file's services as processes on this host, until Ctrl-C."""

import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from infra.compose import Service, services
from infra.env_file import ROOT, prepare, welcome
from infra.processes import as_program
from infra.programs import unprivileged
from petri_core.errors import PetriError, explained
from petri_flows.server import bindable_port
from petri_flows.supervisor import Process, keep_running, on_stop_signals, start_all, stop_all

DATA = ROOT / ".services"
# The cpu worker's variables as it was started, since .env may be edited while it runs.
RUNNING = DATA / "running"


def run() -> None:
    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    logging.getLogger("petri_flows").setLevel(logging.INFO)
    variables = prepare(ROOT)
    data = _data_folder()
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(data / "lock", blocking=False))
        except Timeout:
            raise PetriError(f"`make stack` is already running in {ROOT}.") from None
        RUNNING.unlink(missing_ok=True)
        print(f"Starting. The data and the logs are in {data}.")
        wanted = services(ROOT, data)
        _check_ports(wanted)
        _lay_out(data)
        signals: list[int] = []
        stack.enter_context(on_stop_signals(lambda number, _: signals.append(number)))
        processes = [Process(as_program(service), data / "logs") for service in wanted]
        (worker,) = (service for service in wanted if service.name == "cpu-worker")
        RUNNING.touch(mode=0o600)
        stack.callback(RUNNING.unlink, missing_ok=True)
        RUNNING.write_text(json.dumps(worker.environment))
        stack.callback(stop_all, processes)
        start_all(processes, lambda: bool(signals))
        if not signals:
            print(f"{welcome(variables)}\nPress Ctrl-C to stop.")
        keep_running(processes, lambda: bool(signals))
        print("Stopping.")
    print("Stopped.")


def run_petri(arguments: Sequence[str]) -> None:
    """Becomes the command, with the cpu worker's variables and in the caller's folder."""
    with suppress(Timeout), FileLock(DATA / "lock", blocking=False):
        RUNNING.unlink(missing_ok=True)  # left by a stack that was killed
        raise PetriError("The lab is not running. Start it with `make docker` or `make stack`.")
    terminal = {name: os.environ[name] for name in ("TERM", "USER") if name in os.environ}
    os.execvpe("petri", ["petri", *arguments], json.loads(RUNNING.read_text()) | terminal)


def _data_folder() -> Path:
    if not DATA.exists():
        if DATA.is_symlink():
            raise PetriError(f"{DATA} points to {DATA.readlink()}, which is missing. Mount it.")
        if _servers_reach(ROOT):
            DATA.mkdir()
        else:
            DATA.symlink_to(tempfile.mkdtemp(prefix="petri-", dir="/var/lib"))
        DATA.chmod(0o711)
    data = DATA.resolve()
    if not _servers_reach(data):
        raise PetriError(
            f"PostgreSQL cannot run as root, and `nobody` cannot enter {data}. "
            f"Move that folder to where it can, and make {DATA} a link to it."
        )
    return data


def _servers_reach(folder: Path) -> bool:
    return subprocess.run(["test", "-x", folder], **unprivileged()).returncode == 0


def _lay_out(data: Path) -> None:
    # The scripts are copied, as into an image, since the servers' user may not read this checkout.
    shutil.copytree(ROOT / "infra" / "bin", data / "bin", dirs_exist_ok=True)
    for script in (data / "bin").iterdir():
        script.chmod(0o755)
    for name, mode in {"bin": 0o755, "logs": 0o700, "scratch": 0o711, "volumes": 0o711}.items():
        (data / name).mkdir(exist_ok=True)
        (data / name).chmod(mode)


def _check_ports(wanted: Sequence[Service]) -> None:
    for service in wanted:
        for address, port in service.ports:
            try:
                bindable_port(address, port)
            except OSError as error:
                raise PetriError(
                    f"{service.name} cannot listen on {address}:{port} ({error.strerror}). "
                    "Stop what listens there, or choose another address or port in .env."
                ) from None


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        if sys.argv[1:2] == ["petri"]:
            run_petri(sys.argv[2:])
        else:
            run()
    except (PetriError, OSError) as error:
        sys.exit(f"Error: {explained(error)}")
    except KeyboardInterrupt:
        sys.exit("Stopped.")
