import os

import pytest

from petri_core.intake.corrections import rename_class, set_excluded
from petri_core.intake.keys import copy_key
from petri_core.storage.bucket import FolderBucket
from tests.support.bench import photo
from tests.support.photos import huge_png, several_pages


def fill(bench, *keys):
    for seed, key in enumerate(keys):
        bench.put(f"labelled/{key}", photo(seed))


def test_another_tools_split_folders_are_passed_over(bench):
    fill(bench, "train/ecoli/a.jpg", "Val/ecoli/b.jpg", "ecoli/test/c.jpg")
    assert set(bench.labels().values()) == {"ecoli"}


def test_among_nested_folders_the_known_class_is_the_label(bench):
    fill(
        bench,
        "ecoli/a.jpg",
        "staph/b.jpg",
        "batch-7/ecoli/c.jpg",
        "ecoli/2027-01-02/d.jpg",
        "batch-7/new/e.jpg",
        "ecoli/staph/f.jpg",
    )
    status = bench.status()
    assert status["labelled/batch-7/ecoli/c.jpg"].label == "ecoli"
    assert status["labelled/ecoli/2027-01-02/d.jpg"].label == "ecoli"
    for key, why in {"batch-7/new/e.jpg": "none is", "ecoli/staph/f.jpg": "several are"}.items():
        assert status[f"labelled/{key}"].label is None
        assert why in status[f"labelled/{key}"].problem
        assert "class_folder" in status[f"labelled/{key}"].problem
    bench.configure('class_folder = "last"')
    assert bench.labels()["labelled/batch-7/new/e.jpg"] == "new"


def test_case_and_spaces_make_no_new_class(bench):
    fill(bench, "E. coli/a.jpg")
    bench.take_in()
    fill(bench, "E. coli/a.jpg", "e. coli/b.jpg", "E. coli /c.jpg", "E.  COLI/d.jpg")
    assert set(bench.labels().values()) == {"E. coli"}


def test_a_likely_typo_is_held_until_staff_rename_or_confirm_it(bench):
    fill(
        bench,
        "E. coli/a.jpg",
        "E.coli/b.jpg",
        "E_coli/c.jpg",
        "Gram+/d.jpg",
        "Gram-/e.jpg",
        "1.5/f.jpg",
        "15/g.jpg",
    )
    held = {key: row.problem for key, row in bench.status().items() if row.label is None}
    assert set(held) == {"labelled/E.coli/b.jpg", "labelled/E_coli/c.jpg"}
    assert all("typo of E. coli" in problem for problem in held.values())
    rename_class(bench.lab, "E.coli", "E. coli")
    rename_class(bench.lab, "E_coli", "E_coli")
    labels = bench.labels()
    assert (labels["labelled/E.coli/b.jpg"], labels["labelled/E_coli/c.jpg"]) == (
        "E. coli",
        "E_coli",
    )


def test_a_photo_with_no_folder_and_no_row_is_reported(bench):
    fill(bench, "a.jpg")
    assert "no label" in bench.status()["labelled/a.jpg"].problem
    assert bench.take_in().problems.count == 1


def test_the_same_bytes_in_two_classes_are_left_out_until_one_goes(bench):
    for key in ("labelled/a/x.jpg", "labelled/b/y.jpg"):
        bench.put(key, photo(1))
    assert all("several classes" in row.problem for row in bench.status().values())
    assert not bench.freeze().examples
    bench.delete("labelled/a/x.jpg")
    assert bench.labels() == {"labelled/b/y.jpg": "b"}


def test_the_same_bytes_under_two_keys_are_one_photo_with_two_rows(bench):
    # Above 5 MB, the client uploads in parts, and the ETag is no longer a hash of the bytes.
    for key in ("labelled/a/x.jpg", "labelled/a/copy.jpg"):
        bench.put(key, photo(1) + bytes(6 * 2**20))
    assert len(bench.freeze().examples) == 1
    assert [row.split for row in bench.status().values()] == ["train", "train"]


def test_litter_is_ignored(bench):
    litter = (
        ".DS_Store a/Thumbs.db a/._a.jpg __MACOSX/a/a.jpg a/.ipynb_checkpoints/a.jpg ~$labels.xlsx"
    )
    fill(bench, *litter.split())
    if isinstance(bench.lab.bucket, FolderBucket):
        (bench.lab.bucket.root / "labelled/empty").mkdir()
    else:
        bench.put("labelled/empty/", b"")
    assert bench.status() == {}


def test_a_bad_file_is_reported_and_read_again_when_it_is_replaced(bench):
    bad = {
        "half.jpg": photo(1)[:3000],
        "empty.jpg": b"",
        "text.jpg": b"hello",
        "raw.CR2": photo(2),
        "film.mov": b"moov",
        "all.zip": b"PK",
        "pages.tif": several_pages(),
        "huge.png": huge_png(),
    }
    for name, data in (bad | {"good.jpg": photo(3)}).items():
        bench.put(f"unlabelled/{name}", data)
    assert bench.take_in().problems.count == len(bad)
    rows = bench.predictions()
    assert rows.pop("unlabelled/good.jpg").status == "waiting"
    assert all(row.status == "unreadable" and row.problem for row in rows.values())
    bench.put("unlabelled/half.jpg", photo(1))
    bench.take_in()
    assert bench.predictions()["unlabelled/half.jpg"].status == "waiting"


def test_a_name_that_is_not_text_is_reported(embedded):
    embedded.put(os.fsdecode(b"labelled/a/bo\xeete.jpg"), photo(1))
    (row,) = embedded.status().values()
    assert "Rename it" in row.problem
    assert embedded.take_in().read == 0


def test_nothing_is_read_twice_and_uploads_are_never_changed(bench):
    keys = bench.upload("labelled", cream=3)
    before = list(bench.lab.bucket.entries("labelled"))
    assert (bench.take_in().read, bench.take_in().read) == (len(keys), 0)
    assert list(bench.lab.bucket.entries("labelled")) == before


def test_a_deleted_photo_leaves_and_returns_to_its_old_split(bench):
    bench.upload("labelled", cream=5)
    first = bench.freeze()
    key = next(key for key, row in bench.status().items() if row.split == "held_out")
    data = bench.lab.bucket.read(key)
    bench.delete(key)
    assert len(bench.freeze().examples) == 4
    assert key not in bench.status()
    bench.put("labelled/cream/back-again.jpg", data)
    assert bench.freeze() == first


def test_a_camera_that_reuses_a_name_loses_no_labelled_photo(bench):
    bench.put("labelled/a/IMG_0001.jpg", photo(1))
    (first,) = bench.freeze().examples
    bench.put("labelled/a/IMG_0001.jpg", photo(2))
    assert [example.label for example in bench.freeze().examples] == ["a", "a"]
    assert bench.lab.bucket.read(copy_key(first.sha256)) == photo(1)
    assert sorted(bench.sql("SELECT in_bucket FROM photo_status")) == [(False,), (True,)]
    set_excluded(bench.lab, first.sha256[:10], True)
    assert first not in bench.freeze().examples


@pytest.mark.parametrize(
    ("plates", "said"),
    [
        ({}, "no labelled photos"),
        ({"cream": 9}, "2 plates each of 2 classes"),
        ({"cream": 1, "red": 1}, "Add 2 more plates"),
    ],
)
def test_with_too_little_nothing_trains_and_the_account_says_what_is_needed(bench, plates, said):
    bench.upload("labelled", **plates)
    account = bench.retrain()
    assert said in account.verdict
    assert not bench.keys("system/models")
