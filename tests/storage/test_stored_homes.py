"""Homes as past releases stored them must open, whole, in this one.

Each archive in homes/ holds petri.db, petri.toml, the bucket, a backup of both, and views.json:
the views as that release showed them. Its photos are drawn, and its model is a tiny one with
random weights. A release that changes a stored format adds an archive; none is ever edited.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from petri_core.intake.snapshot import digest, load_snapshot
from petri_core.lab import open_lab
from petri_core.promotion.evaluation import reproduces
from petri_core.promotion.registry import champion_model
from petri_core.upkeep.restore import restore
from tests.support.views import all_views

HOMES = sorted(Path(__file__).with_name("homes").glob("*.tar.xz"))


@pytest.mark.parametrize("stored", HOMES, ids=lambda path: path.name)
@pytest.mark.parametrize("way", ["as it lies", "from its backup"])
def test_a_stored_home_opens_whole_and_goes_on_working(stored, way, request, home, tmp_path):
    bench = request.getfixturevalue("embedded" if way == "as it lies" else "served")
    bench.close()
    shutil.rmtree(home)
    with tarfile.open(stored) as archive:
        archive.extractall(home, filter="data")
    bench.lab = open_lab()
    if way == "from its backup":
        restore(bench.lab, home / "backup")

    bench.take_in()
    today = all_views(bench)
    for view, rows in json.loads((home / "views.json").read_text()).items():
        assert len(today[view]) == len(rows) > 0
        assert all(any(row.items() <= ours.items() for ours in today[view]) for row in rows), view
    champion = champion_model(bench.lab, "classify")
    assert reproduces(bench.lab, champion)
    assert load_snapshot(bench.lab, champion.snapshot).examples
    for key in bench.keys("system/snapshots"):
        snapshot = load_snapshot(bench.lab, key.split("/")[2])
        assert digest(snapshot.examples) == snapshot.name
    (key,) = bench.upload("unlabelled", red=1)
    assert not bench.retrain().failed
    assert bench.predictions()[key].status == "scored"
