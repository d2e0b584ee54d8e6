import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from petri_core.startup import collect_seldom

collect_seldom()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Several test processes share the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Neither a developer's own lab nor their own Prefect may be touched.
for variable in list(os.environ):
    if variable.startswith(("PETRI_", "PREFECT_")) and variable != "PETRI_REAL_PLATES":
        del os.environ[variable]
_scratch = tempfile.TemporaryDirectory(prefix="petri-test-")
os.environ["PETRI_HOME"] = os.environ["PREFECT_HOME"] = _scratch.name


@pytest.fixture(scope="session")
def postgres():
    from tests.support.servers import Postgres

    server = Postgres()
    yield server
    server.close()


@pytest.fixture(scope="session")
def minio():
    from tests.support.servers import Minio

    server = Minio()
    yield server
    server.close()


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("PETRI_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def embedded(home):
    """A folder and SQLite."""
    from tests.support.bench import Bench

    bench = Bench()
    yield bench
    bench.close()


@pytest.fixture
def served(home, postgres, minio, monkeypatch):
    """MinIO and PostgreSQL."""
    from tests.support.bench import Bench

    for name, value in (postgres.new_database() | minio.new_bucket()).items():
        monkeypatch.setenv(name, value)
    bench = Bench()
    yield bench
    bench.close()


@pytest.fixture(params=["embedded", "served"])
def bench(request):
    """Each set-up in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def real_plates():
    if not os.environ.get("PETRI_REAL_PLATES"):
        pytest.skip("PETRI_REAL_PLATES names no folder of real plates")
    return Path(os.environ["PETRI_REAL_PLATES"])


@pytest.fixture
def page():
    """A page in a real browser: the machine's Chromium or Chrome, or else Playwright's own."""
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    with sync_playwright() as playwright:
        if program is None and not Path(playwright.chromium.executable_path).exists():
            pytest.skip("Install Chromium, or run `playwright install chromium`")
        options = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=program, args=options)
        yield browser.new_page(viewport={"width": 1280, "height": 1000})
        browser.close()
