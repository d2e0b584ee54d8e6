import unicodedata
from datetime import timedelta

import pytest
from sqlalchemy import update

from petri_core.errors import PetriError
from petri_core.intake.add import add_files
from petri_core.intake.corrections import correct_label
from petri_core.reports.spreadsheet import to_xlsx
from petri_core.storage.tables import Photo, now
from tests.support.bench import photo

KEY = "labelled/folder/a.jpg"


def test_a_row_finds_its_photo_however_the_file_is_written(bench):
    written = {
        "week/day/a.jpg": "day/a.jpg",
        "week/day/b.jpg": "labelled/week/day/b.jpg",
        "elsewhere/c.jpg": "c.jpg",
        "week/day/d.1.JPG": "d.1",
        "week/day/e.jpg": r".\day\e.jpg",
        "week/day/f.jpg": r"C:\Users\lab\day\F.JPG",
        unicodedata.normalize("NFD", "week/boîte 1/培地+µ #2%.jpg"): "boîte 1/培地+µ #2%.jpg",
    }
    for seed, key in enumerate([*written, "other/day/a.jpg", "other/f.jpg"]):
        bench.put(f"labelled/{key}", photo(seed))
    bench.sheet("labelled/week/labels.csv", dict.fromkeys(written.values(), "coli"))
    assert {key for key, label in bench.labels().items() if label == "coli"} == {
        f"labelled/{key}" for key in written
    }


def test_sheets_from_excel_label_and_one_that_is_not_utf8_is_reported(bench):
    for seed, name in enumerate("abc"):
        bench.put(f"labelled/{name}.jpg", photo(seed))
    bench.put("labelled/1.csv", "\ufeffWeek 3;;\r\n\r\n File ;Class;Plate ID\r\na;NA;01\r\n;;\r\n")
    bench.put("labelled/2.XLSX", to_xlsx("tab", {"Image": 9, "Label": 9}, [["b.jpg", 1.0]]))
    bench.put("labelled/3.csv", "file,label\nc.jpg,doré\n".encode("cp1252"))
    status = {key[9:]: row for key, row in bench.status().items()}
    assert [status[f"{name}.jpg"].label for name in "abc"] == ["NA", "1", None]
    assert status["a.jpg"].plate_id == "01"
    assert "CSV UTF-8" in status["3.csv"].problem


def test_a_row_that_fits_two_photos_is_reported_and_the_others_apply(bench):
    for seed, key in enumerate(["mon/a.jpg", "tue/a.jpg", "tue/b.jpg"]):
        bench.put(f"unlabelled/{key}", photo(seed))
    bench.sheet("labelled/labels.csv", {"a.jpg": "coli", "b.jpg": "coli"})
    status = bench.status()
    assert "row 2 (a.jpg) could mean" in status.pop("labelled/labels.csv").problem
    assert [key for key, row in status.items() if row.label] == ["unlabelled/tue/b.jpg"]


def test_a_row_waits_for_its_photo(bench):
    bench.sheet("labelled/labels.csv", {"a.jpg": "coli"})
    assert "matches no photo yet" in bench.status()["labelled/labels.csv"].problem
    bench.put(KEY, photo(1))
    assert bench.labels() == {KEY: "coli"}


def test_a_photo_labelled_under_unlabelled_outlives_the_clearing_of_it(bench):
    bench.put("unlabelled/a.jpg", photo(1))
    bench.sheet("unlabelled/labels.csv", {"a.jpg": "coli"})
    before = bench.freeze()
    bench.delete(*bench.keys("unlabelled"))
    assert bench.freeze() == before
    assert bench.labels() == {"unlabelled/a.jpg": "coli"}
    assert bench.predictions()["unlabelled/a.jpg"].status == "removed"


def test_a_photo_deleted_from_labelled_leaves_although_its_row_stays(bench):
    bench.put(KEY, photo(1))
    bench.sheet("labelled/labels.csv", {"a.jpg": "coli"})
    bench.take_in()
    bench.delete(KEY)
    assert not bench.freeze().examples


def test_a_blank_label_gives_none_and_its_plate_id_applies(bench):
    bench.put(KEY, photo(1))
    bench.put("labelled/ids.csv", "file,label,plate_id\na.jpg,,P7\n")
    row = bench.status()[KEY]
    assert (row.label, row.plate_id) == ("folder", "P7")


def test_rows_that_disagree_are_reported_by_number_and_the_others_apply(bench):
    bench.put(KEY, photo(1))
    bench.put("labelled/b.jpg", photo(2))
    bench.put("labelled/labels.csv", "file,label\na.jpg,coli\nb.jpg,coli\n")
    bench.take_in()
    bench.put("labelled/labels.csv", "file,label\na.jpg,coli\nb.jpg,coli\nfolder/a.jpg,staph\n")
    status = bench.status()
    assert (status[KEY].label, status["labelled/b.jpg"].label) == (None, "coli")
    assert "row 2 says coli" in status[KEY].problem
    assert "row 4 says staph" in status[KEY].problem
    bench.put("labelled/labels.csv", "file,label\na.jpg,coli\nb.jpg,coli\n")
    assert bench.labels()[KEY] == "coli"


def test_new_bytes_under_an_old_key_do_not_take_the_old_row(bench):
    bench.put("unlabelled/IMG_1.jpg", photo(1))
    bench.sheet("labelled/labels.csv", {"IMG_1.jpg": "coli"})
    (first,) = bench.freeze().examples
    bench.put("unlabelled/IMG_1.jpg", photo(2))
    bench.sheet("labelled/labels.csv", {"IMG_1.jpg": "coli", "later.jpg": "coli"})
    assert bench.freeze().examples == [first]
    assert bench.predictions()["unlabelled/IMG_1.jpg"].confirmed_label is None


def test_the_newest_change_wins_and_an_old_sheet_undoes_nothing(bench):
    def after(sheet, label, extra=None):
        bench.sheet(f"labelled/{sheet}.csv", {"a.jpg": label} | (extra or {}))
        return bench.labels()[KEY]

    bench.put(KEY, photo(1))
    assert after("first", "one") == "one"
    assert after("first", "two") == "two"
    assert after("first", "one") == "one"
    assert after("fixes", "three") == "three"
    assert after("first", "one", {"other.jpg": "one"}) == "three"
    assert after("first (copy)", "one") == "three"
    correct_label(bench.lab, "a.jpg", "four", new_class=True, by="test")
    assert after("first", "two") == "four"
    assert after("saved again", "three", {"other.jpg": "one"}) == "four"
    assert after("later", "five") == "five"
    assert after("later", "one") == "one"


def test_deleting_a_sheet_from_labelled_withdraws_its_labels_but_overwriting_does_not(bench):
    bench.put(KEY, photo(1))
    bench.sheet("labelled/today.csv", {"a.jpg": "coli"})
    bench.take_in()
    bench.sheet("labelled/today.csv", {"tomorrow.jpg": "coli"})
    assert bench.labels()[KEY] == "coli"
    bench.delete("labelled/today.csv")
    assert bench.labels() == {KEY: "folder"}


def test_a_correction_to_an_unknown_class_lists_the_known_ones(bench):
    bench.put(KEY, photo(1))
    with pytest.raises(PetriError, match="Choose from folder"):
        correct_label(bench.lab, KEY, "floder", new_class=False, by="test")


def test_photos_with_one_plate_id_share_a_split_though_their_labels_differ(bench):
    bench.configure(r"plate_id_pattern = '^(P\d+)_'")
    for plate in range(10):
        for day, label in enumerate(["blank", "grown"]):
            bench.put(f"labelled/{label}/P{plate}_day{day}.jpg", photo(2 * plate + day))
    bench.freeze()
    sides = bench.sql("SELECT DISTINCT plate_id, split FROM photo_status")
    assert sorted(split for _, split in sides) == ["held_out"] * 2 + ["train"] * 7 + ["validation"]


def test_two_plates_that_turn_out_to_be_one_both_train(bench):
    bench.upload("labelled", cream=2)
    assert {example.split for example in bench.freeze().examples} == {"train", "held_out"}
    bench.put("labelled/ids.csv", "file,plate_id\n1000.jpg,P1\n1001.jpg,p1\n")
    assert {example.split for example in bench.freeze().examples} == {"train"}


def test_an_id_that_comes_back_months_later_is_a_new_plate(bench):
    bench.configure(r"plate_id_pattern = 'P\d+'")
    bench.put("labelled/a/P1-spring.jpg", photo(1))
    bench.take_in()
    with bench.lab.db.writing() as session:
        session.execute(update(Photo).values(first_seen_at=now() - timedelta(days=120)))
    bench.put("labelled/a/P1-autumn.jpg", photo(2))
    assert len({example.plate for example in bench.freeze().examples}) == 2
    assert "counts as a new plate" in bench.status()["labelled/a/P1-autumn.jpg"].problem


@pytest.mark.parametrize("labels", [("coli", "staph"), ("coli", "coli")])
def test_adding_another_photo_of_the_same_name_keeps_both_with_their_labels(
    bench, tmp_path, labels
):
    folders = [tmp_path / "mon", tmp_path / "tue"]
    for seed, (folder, label) in enumerate(zip(folders, labels, strict=True)):
        folder.mkdir()
        (folder / "IMG_0001.jpg").write_bytes(photo(seed))
        (folder / "labels.csv").write_text(f"file,label\nIMG_0001.jpg,{label}\n")
    for folder in folders * 2:
        add_files(bench.lab, "labelled", [folder])
        bench.take_in()
    found = {bench.lab.bucket.read(key): label for key, label in bench.labels().items()}
    assert found == {photo(0): labels[0], photo(1): labels[1]}
    assert len(bench.status()) == 2
