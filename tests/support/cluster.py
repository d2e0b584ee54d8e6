"""A Prefect server and its workers as separate processes, as a lab would run them."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil

from petri_flows.server import QUIET
from tests.support.bench import PETRI, petri
from tests.support.servers import free_port, wait_for

FINAL = {"COMPLETED", "FAILED", "CANCELLED", "CRASHED"}


class Api:
    """Prefect's REST API, which is what its UI uses."""

    def __init__(self, address):
        self.address = address
        self.http = httpx.Client(base_url=f"{address}/api", trust_env=False, timeout=60)

    def call(self, path, body=None):
        def answer():
            response = self.http.get(path) if body is None else self.http.post(path, json=body)
            return response.status_code != 503 and [response.raise_for_status().json()]  # SQLite

        return wait_for(answer, path)[0]

    def deployment(self, name):
        return self.call(f"/deployments/name/{name}/{name}")

    def start(self, name, run=None, **parameters):
        path = f"/deployments/{self.deployment(name)['id']}/create_flow_run"
        return self.call(path, {"parameters": parameters, **(run or {})})["id"]

    def state(self, run_id):
        return self.call(f"/flow_runs/{run_id}")["state"]

    def finish(self, run_id, seconds=300):
        def ended():
            return (state := self.state(run_id))["type"] in FINAL and state

        return wait_for(ended, "the run to end", seconds)

    def run(self, name, **parameters):
        state = self.finish(self.start(name, **parameters))
        assert state["type"] == "COMPLETED", state["message"]
        return state["message"]

    def runs(self, **conditions):
        return self.call("/flow_runs/filter", {"flow_runs": conditions, "sort": "START_TIME_ASC"})

    def children(self, run_id):
        return self.runs(parent_flow_run_id={"any_": [run_id]})

    def unfinished(self):
        return self.runs(state={"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}})

    def of_run(self, kind, run_id):
        return self.call(f"/{kind}/filter", {kind: {"flow_run_id": {"any_": [run_id]}}})


class Inbox(ThreadingHTTPServer):
    """Stands where a chat service would."""

    def __init__(self):
        messages = self.messages = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                messages.append(f"{message['title']}\n{message['message']}")
                self.send_response(200)
                self.end_headers()

            def log_message(self, *arguments):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/secret-token"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def about(self, words):
        return [message for message in self.messages if words in message]

    def wait_for(self, words):
        return wait_for(lambda: self.about(words), f"a message about {words}")


class Cluster:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.api = Api(f"http://127.0.0.1:{self.port}")
        self.variables = QUIET | {
            "PREFECT_HOME": str(folder),
            "PREFECT_UI_API_URL": "/api",
            "PREFECT_UI_STATIC_DIRECTORY": str(folder / "ui"),
            "PREFECT_WORKER_HEARTBEAT_SECONDS": "3",
            "PREFECT_SERVER_SERVICES_FOREMAN_LOOP_SECONDS": "2",
            "PETRI_SERVER_URL": self.api.address,
        }
        self.processes = {}

    def boot(self):
        self.start("server")
        self.deploy()
        self.start("cpu")
        self.start("gpu")

    def deploy(self):
        """With the schedules off, so that only a test starts runs."""
        petri("deploy", **self.variables)
        for deployment in self.api.call("/deployments/filter", {}):
            self.api.http.post(f"/deployments/{deployment['id']}/pause_deployment")

    def start_on(self, core):
        """A worker of the cpu pool with one core, and a home of its own."""
        home = self.folder / f"home-{core}"
        home.mkdir(exist_ok=True)
        shutil.copy(Path(os.environ["PETRI_HOME"], "petri.toml"), home)
        command = ["taskset", "-c", str(core), *PETRI, "worker", "cpu"]
        self.start(f"cpu-{core}", command, PETRI_HOME=str(home))

    def start(self, name, command=None, **variables):
        server = [sys.executable, "-m", "prefect", "server", "start", "--port", str(self.port)]
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                command or (server if name == "server" else [*PETRI, "worker", name]),
                env=os.environ | self.variables | variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

        def answers():
            with suppress(httpx.TransportError):
                return self.api.http.get("/health").is_success

        wait_for(answers, "the Prefect server")

    def kill_runs(self, name):
        for child in psutil.Process(self.processes[name].pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def kill(self, name):
        """The process and its runs, with no chance to say anything."""
        self.processes[name].send_signal(signal.SIGSTOP)
        self.kill_runs(name)
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def close(self):
        for name in list(self.processes):
            self.kill(name)
