import shutil
import sys

import pytest

from petri_core.errors import PetriError
from petri_core.intake.corrections import correct_label
from petri_core.storage import database
from petri_core.upkeep import backup
from petri_core.upkeep import restore as restoring
from petri_core.upkeep.backup import back_up
from petri_core.upkeep.restore import restore, restore_files
from tests.support.bench import Bench, petri, photo
from tests.support.views import all_views

LATER_MIGRATION = """
from alembic import op
revision, down_revision = "9998", "{head}"
def upgrade():
    op.execute("UPDATE decisions SET decided_by = 'migrated ' || decided_by")
"""


@pytest.fixture
def empty_lab(postgres, minio, tmp_path, monkeypatch):
    def make(set_up):
        monkeypatch.setenv("PETRI_HOME", str(tmp_path / f"new-{set_up}"))
        for name, value in (postgres.new_database() | minio.new_bucket()).items():
            monkeypatch.setenv(name, value if set_up == "served" else "")
        return Bench()

    return make


def live_a_little(bench):
    bench.upload("labelled", cream=8, red=8)
    first, second = bench.upload("unlabelled", red=1, cream=1)
    bench.put("unlabelled/boîte 1/培地.jpg", b"not a photo")
    bench.put("labelled/ids.csv", f"file,label,plate_id\n{first},red,P1\n")
    bench.retrain()
    bench.delete(first)
    correct_label(bench.lab, second, "cream", new_class=False, by="test")
    bench.retrain()


@pytest.mark.parametrize("into", ["embedded", "served"])
def test_a_backup_restored_into_empty_services_gives_the_same_views_and_predictions(
    bench, empty_lab, into, tmp_path
):
    live_a_little(bench)
    petri("backup", tmp_path / "backups")
    before = all_views(bench)
    bench.put("unlabelled/later.jpg", photo(5, 1))
    bench.score()
    later = bench.sql("SELECT * FROM prediction_log ORDER BY id")[-1]

    new = empty_lab(into)
    new.score()  # the schedule runs before the admin gets there
    petri("restore", tmp_path / "backups")
    assert all_views(new) == before
    new.put("unlabelled/later.jpg", photo(5, 1))
    assert "Nothing new" in new.retrain().headline
    (again,) = new.sql("SELECT * FROM prediction_log WHERE id > :cursor", cursor=later.id)
    assert (again.label, again.confidence) == (
        later.label,
        pytest.approx(later.confidence, abs=1e-4),
    )
    assert len(all_views(new)["prediction_log"]) == len(before["prediction_log"]) + 1
    new.upload("labelled", streak=6)
    assert "is the new champion" in new.retrain().headline


def test_later_backups_copy_only_what_is_new_and_old_ones_go(embedded, tmp_path):
    embedded.configure("backups_kept = 2\nnotify_url = 'json://127.0.0.1/hunter2'")
    (old,) = embedded.upload("unlabelled", red=1)
    assert back_up(embedded.lab, tmp_path / "b").copied == 1
    embedded.delete(old)
    embedded.upload("unlabelled", red=2)
    assert [back_up(embedded.lab, tmp_path / "b").copied for _ in range(2)] == [2, 0]
    assert len(list(tmp_path.glob("b/backups/*"))) == len(list(tmp_path.glob("b/files/*/*"))) == 2
    settings = next(tmp_path.glob("b/backups/*/petri.toml")).read_text()
    assert "backups_kept" in settings
    assert "hunter2" not in settings


def test_a_restore_waits_for_the_settings_that_gave_the_plate_ids(embedded, empty_lab, tmp_path):
    embedded.configure(pattern := "plate_id_pattern = '[0-9]+'")
    (key,) = embedded.upload("labelled", red=1)
    plate_id = embedded.status()[key].plate_id
    back_up(embedded.lab, tmp_path / "b")
    new = empty_lab("embedded")
    with pytest.raises(PetriError, match="made with plate_id_pattern, which this host"):
        restore(new.lab, tmp_path / "b")
    new.configure(pattern)
    restore(new.lab, tmp_path / "b")
    assert new.status()[key].plate_id == plate_id == "1000"


def test_a_restore_overwrites_nothing_and_gets_past_a_damaged_file(embedded, empty_lab, tmp_path):
    keys = embedded.upload("labelled", red=2)
    embedded.take_in()
    back_up(embedded.lab, tmp_path / "b")
    with pytest.raises(PetriError, match="overwrites nothing"):
        restore(embedded.lab, tmp_path / "b")
    new, file = empty_lab("served"), next(tmp_path.glob("b/files/*/*"))
    new.put("system/bucket-id", "another")
    with pytest.raises(PetriError, match="another lab's"):
        restore(new.lab, tmp_path / "b")
    new.delete("system/bucket-id")
    table = next(tmp_path.glob("b/backups/*/photos.jsonl.gz"))
    whole = table.read_bytes()
    table.write_bytes(whole[:-1])
    with pytest.raises(PetriError, match=r"photos\.jsonl\.gz is missing or damaged"):
        restore(new.lab, tmp_path / "b")
    table.write_bytes(whole)
    new.delete(*new.keys("labelled"), *new.keys("system/photos"))
    file.write_bytes(b"rubbish")
    lost = restore(new.lab, tmp_path / "b").lost
    assert sorted([lost[0], *new.keys("labelled")]) == keys


def test_a_killed_restore_lets_no_run_in_and_finishes_next_time(
    embedded, empty_lab, tmp_path, monkeypatch
):
    embedded.upload("labelled", red=2)
    embedded.take_in()
    back_up(embedded.lab, tmp_path / "b")
    new = empty_lab("served")
    with monkeypatch.context() as patch:
        patch.setattr(restoring, "_load_tables", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            restore(new.lab, tmp_path / "b")
    with pytest.raises(PetriError, match="restore has not finished"):
        new.take_in()
    restore(new.lab, tmp_path / "b")
    assert new.labels() == embedded.labels()


def test_the_next_backup_mends_its_own_damage_and_does_not_take_on_the_buckets(
    embedded, tmp_path, monkeypatch
):
    monkeypatch.setattr(backup, "CHECK_DAYS", 1)
    embedded.put("labelled/red/a.jpg", photo(1))
    embedded.take_in()
    first = back_up(embedded.lab, tmp_path / "b")
    (file,), (copy,) = tmp_path.glob("b/files/*/*"), embedded.keys("system/photos")
    for damaged in (file, first.folder / "backup.json"):
        damaged.write_bytes(b"")
    back_up(embedded.lab, tmp_path / "b")
    embedded.put(copy, b"rubbish")
    back_up(embedded.lab, tmp_path / "b")
    assert restore_files(embedded.lab, tmp_path / "b").files == 1
    assert embedded.lab.bucket.read(copy) == photo(1)
    embedded.delete(copy)
    back_up(embedded.lab, tmp_path / "b")
    assert restore_files(embedded.lab, tmp_path / "b").files == 1
    assert embedded.lab.bucket.read(copy) == photo(1)


def test_a_backup_refuses_a_folder_that_is_not_its_own(embedded, empty_lab, home, tmp_path):
    (tmp_path / "mine/files").mkdir(parents=True)
    for folder, why in (
        (tmp_path / "mine", "of its own"),
        (home / "bucket/x", "inside the bucket"),
    ):
        with pytest.raises(PetriError, match=why):
            back_up(embedded.lab, folder)
    back_up(embedded.lab, tmp_path / "b")
    with pytest.raises(PetriError, match="another lab"):
        back_up(empty_lab("embedded").lab, tmp_path / "b")


def test_a_bucket_that_is_suddenly_empty_is_filled_again_beside_its_database(bench, tmp_path):
    live_a_little(bench)
    back_up(bench.lab, tmp_path / "b")
    bench.delete(bench.keys("labelled/red")[0])
    bench.take_in()
    before, models = all_views(bench), bench.keys("system/models")
    bench.delete(*models[:2])  # a backup comes between this loss and its mending
    back_up(bench.lab, tmp_path / "b")
    bench.delete(
        *(key for area in ("labelled", "unlabelled", "system") for key in bench.keys(area))
    )
    for refused in (bench.retrain, lambda: back_up(bench.lab, tmp_path / "b")):
        with pytest.raises(PetriError, match="petri restore"):
            refused()
    restore_files(bench.lab, tmp_path / "b")
    bench.take_in()
    assert (all_views(bench), bench.keys("system/models")) == (before, models)
    (key,) = bench.upload("unlabelled", red=1)
    bench.retrain()
    assert bench.predictions()[key].label == "red"


@pytest.mark.parametrize("into", ["embedded", "served"])
def test_a_backup_from_an_older_schema_goes_through_the_later_migrations(
    embedded, empty_lab, into, tmp_path, monkeypatch
):
    live_a_little(embedded)
    back_up(embedded.lab, tmp_path / "b")
    shutil.copytree(database.MIGRATIONS, tmp_path / "migrations")
    (tmp_path / "migrations/versions/later.py").write_text(
        LATER_MIGRATION.format(head=database.HEAD)
    )
    monkeypatch.setattr(database, "MIGRATIONS", tmp_path / "migrations")
    for module in (database, restoring):
        monkeypatch.setattr(module, "HEAD", "9998")
    new = empty_lab(into)
    restore(new.lab, tmp_path / "b")
    assert {row.decided_by for row in new.decisions()} == {"migrated gate"}
    assert all_views(new)["prediction_log"] == all_views(embedded)["prediction_log"]
