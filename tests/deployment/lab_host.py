"""A copy of the deployment's files, as on a lab's host, and the stack that runs from it."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import httpx
import psutil
import psycopg
from huggingface_hub.constants import HF_HUB_CACHE
from minio import Minio

from infra import env_file
from tests.support.servers import free_port, wait_for


def copy_deployment(folder):
    shutil.copytree(env_file.ROOT / "infra", folder / "infra")
    shutil.copy(env_file.ROOT / "docker-compose.yml", folder)
    (folder / ".venv").symlink_to(sys.prefix)
    return folder


def edit_env(root, **values):
    """As an admin would: on the line that is there, be it commented out."""
    text = (root / ".env").read_text()
    for name, value in values.items():
        text, found = re.subn(rf"(?m)^#?{name}=.*", f"{name}={value}", text)
        text += "" if found else f"{name}={value}\n"
    (root / ".env").write_text(text)


def run_module(root, module, **variables):
    return subprocess.run(
        [sys.executable, "-m", module],
        cwd=root,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )


class Chat(ThreadingHTTPServer):
    """The lab's webhook. As with Slack's, its path is the secret."""

    def __init__(self):
        self.token = secrets.token_hex(16)
        messages = self.messages = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                messages.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
                self.send_response_only(200)
                self.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/{self.token}"
        Thread(target=self.serve_forever, daemon=True).start()


class Stack:
    def __init__(self, root: Path):
        self.root = copy_deployment(root)
        self.output = root / "output"
        self.backups = root / "nas"
        self.backups.mkdir()
        self.chat = Chat()
        self.write_env()

    def write_env(self):
        env_file.prepare(self.root)
        ports = {f"{name}_PORT": free_port() for name in env_file.PORTS}
        edit_env(self.root, PETRI_TIMEZONE="Pacific/Auckland", **ports)
        edit_env(self.root, PETRI_NOTIFY_URL=self.chat.url, BACKUP_FOLDER=self.backups)
        self.env = env_file.read(self.root / ".env")

    def start(self):
        with self.output.open("w") as output:
            # As after a script's `&`, which leaves Ctrl-C ignored.
            self.process = subprocess.Popen(
                ["sh", "-c", 'trap "" INT; exec "$0" -m infra.stack', sys.executable],
                cwd=self.root,
                env=os.environ | {"HF_HUB_CACHE": HF_HUB_CACHE},
                stdout=output,
                stderr=output,
            )

        def ready():
            assert self.process.poll() is None, self.output.read_text()
            return "Press Ctrl-C" in self.output.read_text()

        wait_for(ready, "the stack", 600)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(200)

    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def service(self, words):
        children = psutil.Process(self.process.pid).children()
        (found,) = (child for child in children if words in " ".join(child.cmdline()))
        return found

    def petri(self, *arguments):
        command = [self.root / "infra" / "petri", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def url(self, name):
        return f"http://127.0.0.1:{self.env[f'{name}_PORT']}"

    def api(self, method, path, body=None):
        response = httpx.request(
            method,
            f"{self.url('UI')}/api/{path}",
            json=body,
            auth=("staff", self.env["UI_PASSWORD"]),
            trust_env=False,
            timeout=60,
        )
        return response.raise_for_status().json()

    def start_run(self, name):
        deployment = self.api("GET", f"deployments/name/{name}/{name}")
        return self.api("POST", f"deployments/{deployment['id']}/create_flow_run", {})["id"]

    def ending(self, run):
        state = self.api("GET", f"flow_runs/{run}")["state"]
        return None if state["type"] in ("SCHEDULED", "PENDING", "RUNNING") else state

    def sql(self, user, password, database="petri"):
        """`password` is its name in .env."""
        return psycopg.connect(
            host="127.0.0.1",
            port=self.env["DB_PORT"],
            dbname=database,
            user=user,
            password=self.env[password],
            autocommit=True,
        )

    def s3(self, user, password):
        address = f"127.0.0.1:{self.env['S3_PORT']}"
        return Minio(address, access_key=user, secret_key=self.env[password], secure=False)
