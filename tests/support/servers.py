"""Real PostgreSQL and MinIO on loopback, which a test may also stop, freeze and bring back."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg

from infra.programs import MINIO, POSTGRESQL, programs, unprivileged


def free_port():
    with socket.socket() as trial:
        trial.bind(("127.0.0.1", 0))
        return trial.getsockname()[1]


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.1)
    return result


class Server:
    stop_signal = signal.SIGTERM

    def __init__(self, package):
        self.bin = programs(package)
        self.port = free_port()
        self.password = secrets.token_hex(12)
        self.folder = Path(tempfile.mkdtemp(prefix="petri-test-"))
        if account := unprivileged():
            os.chown(self.folder, account["user"], account["group"])
        self.variables = {"HOME": str(self.folder)}

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command(),
                env=self.variables,
                cwd=self.folder,
                stdout=output,
                stderr=output,
                **unprivileged(),
            )

        def ready():
            assert self.process.poll() is None, log.read_text()
            with suppress(psycopg.OperationalError, httpx.TransportError):
                return self.answers()

        wait_for(ready, type(self).__name__)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        with frozen(self.process.pid):
            yield


@contextmanager
def frozen(pid):
    parent = psutil.Process(pid)
    parent.suspend()
    children = parent.children(recursive=True)
    try:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        yield
    finally:
        for process in (*children, parent):
            with suppress(psutil.NoSuchProcess):
                process.resume()


class Postgres(Server):
    stop_signal = signal.SIGINT  # does not wait for clients

    def __init__(self):
        super().__init__(POSTGRESQL)
        (self.folder / "password").write_text(self.password)
        options = "-D data -U petri -E UTF8 --auth scram-sha-256 --pwfile password --no-sync"
        subprocess.run(
            [self.bin / "initdb", *options.split()],
            env=self.variables,
            cwd=self.folder,
            check=True,
            capture_output=True,
            **unprivileged(),
        )
        self.start()

    def command(self):
        options = f"-D data -h 127.0.0.1 -p {self.port} -k {self.folder} -c fsync=off"
        # Not UTC, so that a time which depends on the server's zone shows.
        return [self.bin / "postgres", *options.split(), "-c", "timezone=Asia/Tokyo"]

    def url(self, database):
        return f"postgresql://petri:{self.password}@127.0.0.1:{self.port}/{database}"

    def answers(self):
        psycopg.connect(self.url("postgres")).close()
        return True

    def new_database(self):
        name = f"lab_{secrets.token_hex(6)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return {"PETRI_DATABASE_URL": self.url(name)}


class Minio(Server):
    stop_signal = signal.SIGKILL

    def __init__(self):
        super().__init__(MINIO)
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.variables |= {
            "MINIO_ROOT_USER": "petri",
            "MINIO_ROOT_PASSWORD": self.password,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        self.start()

    def command(self):
        return [self.bin / "minio", "server", "data", "--address", f"127.0.0.1:{self.port}"]

    def answers(self):
        return httpx.get(f"{self.endpoint}/minio/health/cluster", trust_env=False).is_success

    def new_bucket(self):
        return {
            "PETRI_S3_ENDPOINT": self.endpoint,
            "PETRI_S3_BUCKET": f"lab-{secrets.token_hex(6)}",
            "PETRI_S3_ACCESS_KEY": "petri",
            "PETRI_S3_SECRET_KEY": self.password,
        }
