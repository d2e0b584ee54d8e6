import resource
import subprocess

import pytest

from petri_core.errors import DamagedBundleError, PetriError
from petri_core.promotion import registry
from petri_core.upkeep import doctor
from tests.support.bench import PETRI, petri


def faults():
    return {finding.check: finding.detail for finding in doctor.examine()[0] if not finding.sound}


@pytest.mark.parametrize("file", ["bundle.json", "encoder", "head"])
def test_a_damaged_champion_gives_no_answer_and_the_next_night_replaces_it(bench, file):
    bench.upload("labelled", cream=8, red=8)
    bench.retrain()
    key = next(key for key in bench.keys("system/models") if file in key)
    bench.put(key, bench.lab.bucket.read(key)[:-1] + b"?")
    (waiting,) = bench.upload("unlabelled", red=1)
    with pytest.raises(DamagedBundleError, match="dinov2-probe-v1 is damaged"):
        bench.score()
    assert bench.predictions()[waiting].status == "waiting"
    assert "is damaged" in faults()["champion"]
    assert "files of dinov2-probe-v1 were damaged" in bench.retrain().to_tell[0]
    answer = bench.predictions()[waiting]
    assert (answer.label, answer.model_version) == ("red", "dinov2-probe-v2")
    with pytest.raises(PetriError, match="no earlier champion"):
        registry.rollback(bench.lab, "classify", by="test")


@pytest.mark.parametrize("room", [2_000, 60_000, 5_000_000])
def test_a_disk_that_takes_no_more_ends_in_a_message_and_loses_nothing(embedded, room):
    embedded.upload("labelled", cream=8, red=8)
    (waiting,) = embedded.upload("unlabelled", red=1)
    done = subprocess.run(
        [*PETRI, "retrain"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert not embedded.sql("SELECT * FROM photo_status WHERE problem IS NOT NULL")
    embedded.retrain()
    assert embedded.predictions()[waiting].model_version == "dinov2-probe-v1"
    assert not [key for key in embedded.keys("system") if "partial" in key]


def test_the_doctor_names_the_remedy_for_each_fault(served, minio, postgres, tmp_path, monkeypatch):
    assert faults() == {}
    with minio.stopped():
        assert "MinIO is running" in faults()["bucket"]
    with postgres.stopped():
        assert "PostgreSQL is running" in faults()["database"]
    served.configure(f"weights_folder = '{tmp_path}'")
    monkeypatch.setattr(doctor, "LEAST_FREE_GB", 10**6)
    assert set(faults()) == {"weights", "disk"}
    monkeypatch.setenv("PETRI_MODELS", "resnet")
    assert "Choose from" in faults()["settings"]


def test_a_sound_stored_model_succeeds_a_damaged_champion_before_a_bad_challenger_does(embedded):
    embedded.upload("labelled", cream=20, red=20)
    embedded.retrain()
    embedded.upload("labelled", cream=2)
    embedded.retrain()
    learnt = [(k, row.label) for k, row in embedded.status().items() if row.split != "held_out"]
    swapped = {key: "red" if label == "cream" else "cream" for key, label in learnt}
    embedded.sheet("labelled/wrong.csv", swapped)
    embedded.delete(f"{registry.champion_model(embedded.lab, 'classify').folder}/bundle.json")
    assert "were damaged" in embedded.retrain().verdict
    assert embedded.champion() == "dinov2-probe-v2"


def test_with_the_database_lost_nothing_is_pruned_and_a_restore_mends_it(embedded, home, tmp_path):
    embedded.upload("labelled", cream=8, red=8)
    embedded.retrain()
    petri("backup", tmp_path / "b")
    models = embedded.keys("system/models")
    embedded.close()
    for file in home.glob("petri.db-[sw]*"):  # SQLite's log and its index
        file.unlink()
    (home / "petri.db").write_bytes(b"rubbish" * 999)
    assert "Move it away" in petri("status", fails=True)
    (home / "petri.db").unlink()
    for command in (["tidy"], ["score"], ["backup", tmp_path / "b"]):
        assert "is new. Nothing was changed" in petri(*command, fails=True)
    assert embedded.keys("system/models") == models
    petri("restore", tmp_path / "b")
    assert embedded.champion() == "dinov2-probe-v1"


def test_status_shows_a_night_that_failed(embedded):
    embedded.take_in()
    embedded.delete("system/bucket-id")
    with pytest.raises(PetriError):
        embedded.retrain()
    assert "The last retrain failed" in petri("status")
