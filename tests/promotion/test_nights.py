"""Whole nights, with real models, in both set-ups."""

import json
import random
import subprocess
import sys

import pytest

from petri_core.candidates import probe
from petri_core.errors import PetriError
from petri_core.intake.corrections import correct_label, rename_class
from petri_core.promotion import registry
from tests.support.bench import QUICK_PROBE, as_dict, photo


def learnt_labels(bench):
    rows = sorted(bench.status().items())
    return {key: row.label for key, row in rows if row.split in ("train", "validation")}


@pytest.fixture
def crowned(bench):
    """A lab with a good first champion."""
    bench.upload("labelled", cream=15, red=15)
    bench.upload("unlabelled", cream=2, red=2)
    bench.retrain()
    assert bench.champion() == "dinov2-probe-v1"
    return bench


def test_the_first_night_promotes_scores_and_records_how_the_model_came_about(crowned):
    (decision,) = crowned.decisions()
    assert (decision.action, decision.previous_version, decision.decided_by) == (
        "promoted",
        None,
        "gate",
    )
    (score,) = crowned.sql("SELECT * FROM model_scores")
    assert (score.macro_f1, score.held_out_plates) == (1, 6)
    for key, row in crowned.predictions().items():
        assert (row.status, row.label) == ("scored", key.split("/")[1])
        assert as_dict(row.probabilities)[row.label] == row.confidence
    files = crowned.keys("system/models")
    assert {key.rsplit(".", 1)[1] for key in files} == {"json", "safetensors"}
    training = json.loads(crowned.lab.bucket.read(files[0]))["training"]
    assert training["snapshot"] == score.snapshot
    assert {"settings", "seed", "parent", "packages"} <= set(training)
    assert None not in crowned.sql("SELECT last_retrain_at, last_scoring_at FROM service_health")[0]


def test_a_night_with_nothing_new_trains_nothing_and_never_imports_torch(crowned):
    script = (
        "import sys\nfrom petri_cli.main import app\n"
        "app(['retrain'], standalone_mode=False)\nprint('torch' in sys.modules)"
    )
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert said.startswith("Nothing new")
    assert said.endswith("False\n")
    assert len(crowned.decisions()) == crowned.one("SELECT COUNT(*) FROM model_scores") == 1


def test_a_model_trained_on_shuffled_labels_does_not_replace_a_good_champion(crowned):
    labels = learnt_labels(crowned)
    shuffled = random.Random(0).sample(list(labels.values()), len(labels))
    crowned.sheet("labelled/shuffled.csv", dict(zip(labels, shuffled, strict=True)))
    crowned.retrain()
    last = crowned.decisions()[-1]
    assert (last.action, last.challenger_version) == ("kept", "dinov2-probe-v2")
    assert crowned.champion() == "dinov2-probe-v1"
    assert "The last decision stands" in crowned.retrain().headline
    assert len(crowned.decisions()) == 2


def test_a_tie_keeps_the_champion(crowned):
    crowned.upload("labelled", cream=1)
    assert "a tie" in crowned.retrain().headline
    assert crowned.champion() == "dinov2-probe-v1"


def test_a_real_gain_is_promoted(bench):
    bench.upload("labelled", cream=20, red=20, streak=20)
    bench.freeze()
    learnt = learnt_labels(bench)
    mixed_up = {"red": "streak", "streak": "red"}
    bench.sheet("labelled/wrong.csv", {k: mixed_up.get(v, v) for k, v in learnt.items()})
    bench.configure("[gate]\nmax_p = 1")
    bench.retrain()
    bench.configure("")
    bench.delete("labelled/wrong.csv")
    assert "unlikely to be luck" in bench.retrain().headline
    assert bench.champion() == "dinov2-probe-v2"


def test_a_new_class_does_not_carry_a_worse_model_in(crowned):
    learnt = learnt_labels(crowned)
    swapped = {"cream": "red", "red": "cream"}
    crowned.sheet("labelled/wrong.csv", {key: swapped[label] for key, label in learnt.items()})
    crowned.upload("labelled", streak=10, swarm=10)
    assert "worse on the classes that both know" in crowned.retrain().headline
    assert crowned.champion() == "dinov2-probe-v1"


def test_the_champion_is_scored_again_when_held_out_labels_change(crowned):
    key = next(
        k for k, row in crowned.status().items() if (row.split, row.label) == ("held_out", "red")
    )
    correct_label(crowned.lab, key, "cream", new_class=False, by="test")
    crowned.retrain()
    scores = crowned.sql("SELECT model_version, macro_f1, is_champion FROM model_scores ORDER BY 3")
    # 3 of 4 creams and both reds: F1 6/7 and 4/5.
    assert scores == [
        ("dinov2-probe-v1", 1, False),
        ("dinov2-probe-v1", pytest.approx(29 / 35), True),
    ]


def test_a_rollback_lasts_and_takes_back_the_withdrawn_models_answers(crowned):
    crowned.upload("labelled", streak=8)
    (cleared,) = crowned.upload("unlabelled", streak=1)
    crowned.retrain()
    assert crowned.champion() == "dinov2-probe-v2"
    crowned.delete(cleared)
    registry.rollback(crowned.lab, "classify", by="test")
    crowned.score()
    assert {row.model_version for row in crowned.predictions().values()} == {"dinov2-probe-v1"}
    crowned.upload("labelled", streak=1)
    account = crowned.retrain()
    assert "would have been promoted, but the champion is pinned" in account.headline
    assert "Unpin it" in account.verdict
    crowned.delete(crowned.keys("labelled/streak")[-1])
    registry.set_pin(crowned.lab, "classify", False, by="test")
    assert "No candidate can compete" in crowned.retrain().headline
    assert crowned.champion() == "dinov2-probe-v1"
    with pytest.raises(PetriError, match="no earlier champion"):
        registry.rollback(crowned.lab, "classify", by="test")


def test_unpinning_lets_the_waiting_challenger_in_without_training_again(crowned):
    registry.set_pin(crowned.lab, "classify", True, by="test")
    crowned.upload("labelled", streak=8)
    crowned.retrain()
    registry.set_pin(crowned.lab, "classify", False, by="test")
    crowned.retrain()
    assert crowned.champion() == "dinov2-probe-v2"


def test_one_failed_candidate_is_shown_stops_no_other_and_is_tried_again(bench, tmp_path):
    bench.upload("labelled", cream=8, red=8)
    broken = '[model.broken]\nlike = "dinov2-probe"\nbackbone = "resnet18.no_such_weights"\n'
    bench.configure("", QUICK_PROBE + broken)
    account = bench.retrain("broken", "dinov2-probe")
    assert bench.champion() == "dinov2-probe-v1"
    assert not account.failed
    assert "broken failed. timm has no backbone" in account.verdict
    assert bench.retrain("broken").failed


def test_missing_weights_fail_the_candidate_and_never_start_from_random_ones(embedded, tmp_path):
    embedded.upload("labelled", cream=3, red=3)
    embedded.configure(f"weights_folder = '{tmp_path}'")
    account = embedded.retrain()
    assert account.failed
    assert "resnet18.a1_in1k.safetensors is missing" in account.headline


def test_a_bundle_that_does_not_reproduce_is_refused_and_thrice_calls_for_a_person(
    embedded, monkeypatch
):
    embedded.upload("labelled", cream=8, red=8)
    save = probe.save
    with monkeypatch.context() as patch:
        patch.setattr(probe, "save", lambda tensors: save({k: v * 0.3 for k, v in tensors.items()}))
        accounts = [embedded.retrain() for _ in range(3)]
    assert all("does not give the answers" in account.headline for account in accounts)
    assert ["Three challengers" in account.verdict for account in accounts] == [False, False, True]
    embedded.retrain()
    assert embedded.champion() == "dinov2-probe-v4"


def test_a_new_class_does_not_shift_the_champions_names(bench):
    for seed in range(24):
        bench.put(f"labelled/{['1', '2', '10'][seed % 3]}/{seed}.jpg", photo(seed, seed % 3))
    bench.retrain()
    bench.put("labelled/0/a.jpg", photo(1, 3))
    bench.put("unlabelled/a.jpg", photo(99, 2))
    registry.set_pin(bench.lab, "classify", True, by="test")
    account = bench.retrain()
    assert bench.predictions()["unlabelled/a.jpg"].label == "10"
    assert "Not yet measurable, with no plate held out: 0." in account.notes


def test_a_renamed_class_is_renamed_in_old_and_new_answers_and_wins_nothing(crowned):
    rename_class(crowned.lab, "red", "Serratia")
    crowned.upload("unlabelled", red=1)
    assert "a tie" in crowned.retrain().headline
    answers = [row for key, row in crowned.predictions().items() if "/red/" in key]
    assert [row.label for row in answers] == ["Serratia"] * 3
    assert set(as_dict(answers[0].probabilities)) == {"cream", "Serratia"}


def test_a_champion_that_keeps_tying_earns_trust_from_the_plates_labelled_since(embedded):
    embedded.configure("unreviewed_accuracy = 0.9")
    embedded.upload("labelled", cream=12, red=12)
    assert "Every answer needs review" in embedded.retrain().text()
    embedded.upload("labelled", cream=15, red=15)
    embedded.upload("unlabelled", cream=4, red=4)
    assert "need no review" in embedded.retrain().text()
    rows = embedded.predictions().values()
    assert {row.model_version for row in rows} == {"dinov2-probe-v1"}
    assert sum(row.needs_review for row in rows) <= 3


def test_merging_classes_wins_nothing_where_no_held_out_label_changes(embedded):
    embedded.upload("labelled", cream=20, red=20)
    embedded.freeze()
    reds = [key for key, label in learnt_labels(embedded).items() if label == "red"]
    embedded.sheet("labelled/french.csv", dict.fromkeys(reds[1:], "rouge"))
    embedded.configure("[gate]\nmax_p = 1")
    embedded.retrain()
    rename_class(embedded.lab, "rouge", "red", merge=True)
    assert "a tie" in embedded.retrain().headline


def test_staff_are_told_of_a_champion_that_answers_a_class_that_has_left(embedded):
    embedded.upload("labelled", cream=8, red=8, streak=8)
    embedded.retrain()
    embedded.delete(*embedded.keys("labelled/streak"))
    assert "can still answer streak" in embedded.retrain().to_tell[-1]
