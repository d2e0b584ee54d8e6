import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from petri_core.candidates import crossval
from petri_core.intake.snapshot import Example
from tests.support.bench import QUICK_PROBE, petri, petri_json


def test_crossval_gives_a_row_for_each_model_and_stores_none(embedded):
    net = '[model.net]\nbackbone = "resnet18.a1_in1k"\nsize = 32\nepochs = 1\ndraws_per_class = 2'
    embedded.configure("", QUICK_PROBE + net)
    embedded.upload("labelled", cream=6, red=6)
    models = ["--model=net", "--model=dinov2-probe", "--model=ensemble"]
    rows = petri_json("crossval", *models, "--folds=2", "--repeats=2")
    assert [row["model"] for row in rows] == ["dinov2-probe", "net", "ensemble"]
    assert rows[0]["mean"] > 0.9
    assert all(0 <= row["mean"] <= 1 and row["std"] >= 0 for row in rows)
    assert not embedded.keys("system/models")
    assert not embedded.sql("SELECT * FROM photo_status WHERE split IS NOT NULL")


def test_copies_of_a_plate_never_straddle_a_fold(embedded):
    # The labels are arbitrary, so only a leak could score well.
    for plate, key in enumerate(embedded.upload("unlabelled", cream=16)):
        data = embedded.lab.bucket.read(key)
        for copy in range(3):
            embedded.put(f"labelled/{'ab'[plate % 2]}/P{plate}_{copy}.jpg", data + bytes(copy))
    embedded.configure(r"plate_id_pattern = 'P\d+'")
    embedded.take_in()
    (result,) = crossval.crossval(embedded.lab, "classify", ["dinov2-probe"], folds=4, repeats=3)
    assert result.mean < 0.75


def test_too_few_plates_are_explained(embedded):
    embedded.upload("labelled", cream=5, red=1)
    assert "2 classes with 2 plates each" in petri("crossval", fails=True)


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=40), st.integers(2, 5))
def test_each_class_is_dealt_evenly(labels, folds):
    examples = [Example(str(n), label, str(n), "") for n, label in enumerate(labels)]
    fold_of = crossval.deal(examples, folds, np.random.default_rng(0))
    for label in set(labels):
        held = np.bincount(
            [fold_of[e.plate] for e in examples if e.label == label], minlength=folds
        )
        assert held.max() - held.min() <= 1
