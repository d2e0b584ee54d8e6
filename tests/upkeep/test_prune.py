from collections import Counter
from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import update

from petri_core.errors import PetriError
from petri_core.promotion import registry
from petri_core.storage.tables import Upload, now
from petri_core.upkeep.prune import prune
from tests.support.bench import QUICK_PROBE, encoded
from tests.support.views import all_views


def stored_models(bench):
    folders = {key.rpartition("/")[0] for key in bench.keys("system/models")}
    return {
        int(row.version.rpartition("v")[2])
        for row in bench.sql("SELECT * FROM models")
        if row.folder in folders
    }


def test_old_candidates_and_caches_go_and_past_champions_stay(bench):
    bench.configure("", QUICK_PROBE.replace("128", "96"))
    bench.upload("labelled", cream=8, red=8)
    bench.upload("unlabelled", red=1)
    bench.retrain()  # v1 is champion
    bench.configure("")
    bench.retrain()  # v2 ties
    bench.upload("labelled", streak=6)
    bench.retrain()  # v3 is champion
    for _ in range(2):  # v4 and v5 tie
        bench.upload("labelled", cream=1)
        bench.retrain()
    bench.put("system/models/left-by-a-kill/head.safetensors", b"")
    assert prune(bench.lab).models == []
    assert stored_models(bench) == {1, 2, 3, 4, 5}
    assert not bench.keys("system/models/left-by-a-kill")

    bench.configure("keep_days = 0\nrescore_days = 0")
    before, uploads = all_views(bench), bench.keys("labelled") + bench.keys("system/photos")
    assert prune(bench.lab).models == ["dinov2-probe-v2", "dinov2-probe-v4"]
    assert stored_models(bench) == {1, 3, 5}
    assert len(bench.keys("system/snapshots")) == 3
    assert bench.one("SELECT COUNT(*) FROM features") == 24
    recipes = Counter(key.split("/")[2] for key in bench.keys("system/prepared"))
    assert recipes == {"natural-128-geometric-1": 24, "natural-224-geometric-1": 24}
    assert all_views(bench) == before
    assert bench.keys("labelled") + bench.keys("system/photos") == uploads

    assert "Nothing new" in bench.retrain().headline
    with pytest.raises(PetriError, match="deleted as an old candidate"):
        registry.promote(bench.lab, "dinov2-probe-v4", by="test")
    registry.rollback(bench.lab, "classify", by="test")
    bench.score()
    assert [row.model_version for row in bench.predictions().values()] == ["dinov2-probe-v1"]


def test_nothing_is_pruned_under_a_running_night(bench):
    bench.put("system/models/being-written/head.safetensors", b"")
    with bench.lab.db.lock("retrain-classify"):
        assert prune(bench.lab) is None
    assert bench.keys("system/models")


def test_old_pictures_go_unless_their_count_waits_for_review(embedded):
    embedded.configure("count_colonies = true")
    embedded.put("unlabelled/bench.png", encoded(np.full((90, 90, 3), 90, np.uint8), "PNG"))
    embedded.take_in()
    with embedded.lab.db.writing() as session:
        session.execute(update(Upload).values(first_seen_at=now() - timedelta(days=30)))
    embedded.score()
    kept = embedded.keys("reports")
    assert {key.rpartition(".")[2] for key in kept} == {"jpg", "xlsx"}
    embedded.put("reports/explained/2020-01-01/a.html", b"old")
    prune(embedded.lab)
    assert embedded.keys("reports") == kept
    embedded.put("colonies/n.csv", "file,count\nunlabelled/bench.png,0")
    embedded.take_in()
    prune(embedded.lab)
    assert embedded.keys("reports") == [key for key in kept if key.endswith(".xlsx")]
