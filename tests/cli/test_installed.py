"""petri as a user installs it: outside the checkout, with nothing of the checkout on its path."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def install(source, folder):
    """Into a new environment that borrows the libraries, which take minutes to install."""
    venv.create(folder)
    (site,) = folder.glob("lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", source], check=True)
    # A path named in a .pth file has its own .pth files ignored, so the checkout stays out.
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return site


def files(site):
    found = (path for path in site.glob("petri_*/**/*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(site) for path in found}


def test_installed_from_a_wheel_the_demo_plays_three_nights_in_a_home_of_its_own(tmp_path, home):
    wheel = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, CHECKOUT]
    subprocess.run(wheel, check=True)
    site = install(next(tmp_path.glob("*.whl")), tmp_path / "from-wheel")
    if (CHECKOUT / ".git").exists():
        assert files(install(f"git+{CHECKOUT.as_uri()}", tmp_path / "from-git")) == files(site)

    labs_own = {"PETRI_DATABASE_URL": "postgresql://127.0.0.1:1/not-for-the-demo"}
    said = subprocess.check_output(
        [tmp_path / "from-wheel/bin/petri", "demo"],
        cwd=tmp_path,
        env=os.environ | labs_own,
        text=True,
    )
    _, first, second, third, rows = said.split("\n=== ")
    assert "v1 is the new champion" in first
    assert "v2 is the new champion" in second
    assert "nothing was trained" in third
    answers = [line.split() for line in rows.splitlines() if line.startswith("unlabelled/")]
    assert len(answers) == 10
    assert all(f"truly-{label}/" in key for key, label, *_ in answers)
    assert not home.exists()
