from datetime import timedelta

import pytest
from sqlalchemy import update

from petri_core.promotion import registry
from petri_core.promotion.store import load_bundle
from petri_core.storage.tables import Model, now
from tests.support.bench import QUICK_PROBE

NET = """
[model.net]
backbone = "resnet18.a1_in1k"
size = 32
views = 1
epochs = 4
draws_per_class = 4
batch_size = 4
"""


@pytest.fixture
def lab(embedded):
    embedded.configure("", QUICK_PROBE + NET)
    embedded.upload("labelled", cream=8, red=8)
    return embedded


def newest(bench):
    return bench.sql("SELECT version, parent FROM models ORDER BY number DESC")[0]


def training(bench, version):
    return load_bundle(bench.lab, registry.find_model(bench.lab, version)).manifest.training


def test_fine_tuning_continues_from_the_last_version_as_a_class_comes(lab):
    lab.retrain("net")
    lab.upload("labelled", streak=3)
    lab.retrain("net")
    assert newest(lab) == ("net-v2", "net-v1")
    assert training(lab, "net-v2")["steps"] < training(lab, "net-v1")["steps"]
    lab.retrain("net", from_scratch=True)
    lab.retrain("net", from_scratch=True)
    assert newest(lab) == ("net-v3", None)


@pytest.mark.parametrize("change", ["settings", "age", "labels"])
def test_it_starts_afresh_when_much_has_changed(lab, change):
    lab.retrain("net")
    lab.upload("labelled", cream=1)
    if change == "settings":
        lab.configure("", NET + "recipe = 'paper'")
    elif change == "age":
        with lab.lab.db.writing() as session:
            session.execute(update(Model).values(trained_at=now() - timedelta(days=31)))
    else:
        lab.sheet("labelled/fixes.csv", dict.fromkeys(lab.keys("labelled/red")[:4], "cream"))
    lab.retrain("net")
    assert newest(lab) == ("net-v2", None)


def test_a_withdrawn_model_and_its_descendants_are_not_trained_from(lab):
    lab.configure("[gate]\nmax_p = 1", NET)
    for _ in range(3):
        lab.upload("labelled", cream=1)
        lab.retrain("net")
        if newest(lab).version == "net-v1":
            registry.set_pin(lab.lab, "classify", True, by="test")
    registry.promote(lab.lab, "net-v2", by="test")
    registry.rollback(lab.lab, "classify", by="test")
    lab.retrain("net")
    assert newest(lab) == ("net-v4", "net-v1")


def test_a_killed_run_goes_on_from_its_checkpoint_in_the_bucket(bench, monkeypatch):
    bench.configure("", NET)
    bench.upload("labelled", cream=8, red=8)
    write = type(bench.lab.bucket).write

    def die_after_a_checkpoint(self, key, data):
        write(self, key, data)
        if key.startswith("system/checkpoints/"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(type(bench.lab.bucket), "write", die_after_a_checkpoint)
        bench.retrain("net")
    bench.retrain("net")
    assert training(bench, "net-v1")["resumed_after"] >= 1
    assert not bench.keys("system/checkpoints")


def test_a_loss_that_blows_up_ends_in_a_message_and_no_model(lab):
    lab.configure("", NET + "rate_scale = 1e30")
    account = lab.retrain("net")
    assert account.failed
    assert "Unexpected" not in account.headline
    assert not lab.sql("SELECT * FROM model_scores")
