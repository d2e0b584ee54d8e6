"""petri as a user installs it: outside the checkout, with nothing of the checkout on its path."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.support.bench import photo

CHECKOUT = Path(__file__).parents[2]


def install(source, folder):
    """Into a new environment that borrows the libraries, which take minutes to install."""
    venv.create(folder)
    (site,) = folder.glob("lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", source], check=True)
    # A path named in a .pth file has its own .pth files ignored, so the checkout stays out.
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/petri"


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="This is not a git checkout")
def test_installed_from_a_git_url_it_makes_its_own_tables(tmp_path, home):
    petri = install(f"git+{CHECKOUT.as_uri()}", tmp_path / "from-git")
    assert "no champion yet" in subprocess.check_output([petri, "status"], cwd=tmp_path, text=True)


def test_installed_from_a_wheel_the_demo_plays_three_nights_in_a_home_of_its_own(tmp_path, home):
    wheel = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, CHECKOUT]
    subprocess.run(wheel, check=True)
    petri = install(next(tmp_path.glob("*.whl")), tmp_path / "from-wheel")

    labs_own = {"PETRI_DATABASE_URL": "postgresql://127.0.0.1:1/not-for-the-demo"}
    said = subprocess.check_output(
        [petri, "demo"],
        cwd=tmp_path,
        env=os.environ | labs_own,
        text=True,
    )
    _, first, second, third, rows = said.split("\n=== ")
    assert "v1 is the new champion" in first
    assert "The report is reports/retrains/" in first
    assert "It lacks some figures" not in said
    assert "v2 is the new champion" in second
    assert "nothing was trained" in third
    answers = [line.split() for line in rows.splitlines() if line.startswith("unlabelled/")]
    assert len(answers) == 10
    assert all(f"truly-{label}/" in key for key, label, *_ in answers)
    assert not home.exists()
    assert "petri demo --keep" in rows
    assert subprocess.check_output([petri, "--version"], text=True) == f"petri {version('petri')}\n"

    (tmp_path / "plate.jpg").write_bytes(photo(1))
    counted = subprocess.check_output([petri, "count", "plate.jpg", "--json"], cwd=tmp_path)
    assert json.loads(counted)[0]["count"] > 0
