"""Where the Prefect server is, and the variables that Prefect reads. Imports no Prefect.

Prefect reads its variables when it is imported, so `point_at` has to come first.
"""

import os
import socket
import sysconfig
from pathlib import Path

from filelock import FileLock, Timeout

from petri_core.settings import Settings, home

QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "false",
}


def server_folder() -> Path:
    return home() / "prefect"


def server_lock() -> FileLock:
    """Held by `petri up` for as long as it runs."""
    return FileLock(server_folder() / "up.lock", blocking=False)


def address_file() -> Path:
    return server_folder() / "address"


def running_server(settings: Settings) -> str | None:
    """The address of the server in the settings, or of the one that `petri up` runs here."""
    if settings.server_url:
        return settings.server_url.removesuffix("/api")
    if not address_file().exists():
        return None
    try:
        with server_lock():
            return None  # left by a `petri up` that was killed
    except Timeout:
        return address_file().read_text()


def point_at(address: str | None, *, own: bool) -> None:
    """Sets this process's variables, for itself and for the processes that it starts.

    For petri's `own` server, whatever the user has set for other uses of Prefect is dropped.
    """
    if own:
        for variable in [name for name in os.environ if name.startswith("PREFECT_")]:
            del os.environ[variable]
        os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))
    os.environ.update(QUIET, PETRI_HOME=str(home()))
    # Workers start `petri-engine`, also from an environment that nobody has activated.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    os.environ.setdefault("PREFECT_HOME", str(server_folder()))
    os.environ.setdefault("PREFECT_WORKER_QUERY_SECONDS", "1")
    if address:
        os.environ["PREFECT_API_URL"] = f"{address}/api"


def bindable_port(host: str, port: int) -> int:
    """The port that a server would get; any free one for 0. Raises OSError if it is taken."""
    with socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        trial.bind((host, port))
        return int(trial.getsockname()[1])
