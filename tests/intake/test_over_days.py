"""What staff do to their files over days, in orders that nobody planned for."""

import pytest

from petri_core.errors import PetriError
from petri_core.fingerprint import sha256
from petri_core.intake.add import add_files
from petri_core.intake.corrections import correct_label, rename_class
from petri_core.review.joining import join_same_dishes
from tests.support.bench import photo


def labels_by_photo(bench):
    seeds = {sha256(photo(seed)): seed for seed in range(10)}
    return {seeds[example.sha256]: example.label for example in bench.freeze().examples}


def test_two_people_fill_in_halves_of_one_sheet(bench, tmp_path):
    for seed in range(2):
        bench.put(f"unlabelled/{seed}.jpg", photo(seed))
    for text in ("0.jpg,coli\n1.jpg,", "0.jpg,\n1.jpg,staph"):
        (tmp_path / "review.csv").write_text(f"file,label\n{text}")
        add_files(bench.lab, "labelled", [tmp_path / "review.csv"])
    assert labels_by_photo(bench) == {0: "coli", 1: "staph"}


def test_clearing_a_cell_withdraws_it_and_dropping_its_column_does_not(bench):
    bench.put("labelled/a.jpg", photo(0))
    for text, expected in {
        "file,label,plate_id\na.jpg,coli,P1": ("coli", "P1"),
        "file,plate_id\na.jpg,": ("coli", None),
        "file,label\na.jpg,": (None, None),
    }.items():
        bench.put("labelled/sheet.csv", text)
        row = bench.status()["labelled/a.jpg"]
        assert (row.label, row.plate_id) == expected


@pytest.mark.parametrize("tuesday", ["staph", "coli"])
def test_a_sheet_that_arrives_before_its_photos_leaves_their_namesakes_as_they_were(bench, tuesday):
    bench.put("labelled/mon/IMG_1.jpg", photo(0))
    bench.sheet("labelled/mon/labels.csv", {"IMG_1.jpg": "coli"})
    bench.take_in()
    bench.sheet("labelled/tue/labels.csv", {"IMG_1.jpg": tuesday})
    bench.take_in()
    bench.put("labelled/tue/IMG_1.jpg", photo(1))
    assert labels_by_photo(bench) == {0: "coli", 1: tuesday}


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("labelled/done/l.csv", "file,label\nIMG_1.jpg,coli\n"),
        ("labelled/l.csv", "file,label,plate_id\nIMG_1.jpg,coli,P1\n"),
    ],
)
def test_a_sheet_that_is_moved_or_gains_a_column_means_the_same_photos(bench, key, text):
    bench.put("unlabelled/IMG_1.jpg", photo(0))
    bench.sheet("labelled/l.csv", {"IMG_1.jpg": "coli"})
    bench.take_in()
    bench.put("unlabelled/IMG_1.jpg", photo(1))
    bench.delete("labelled/l.csv")
    bench.put(key, text)
    assert labels_by_photo(bench) == {0: "coli"}


def test_a_new_sheet_under_a_deleted_ones_name_starts_afresh(bench):
    bench.put("labelled/coli/a.jpg", photo(0))
    bench.put("unlabelled/IMG_1.jpg", photo(1))
    bench.sheet("labelled/labels.csv", {"a.jpg": "wrong", "IMG_1.jpg": "staph"})
    bench.take_in()
    bench.delete("labelled/labels.csv")
    bench.take_in()
    bench.put("unlabelled/IMG_1.jpg", photo(2))
    bench.sheet("labelled/labels.csv", {"IMG_1.jpg": "staph"})
    assert labels_by_photo(bench) == {0: "coli", 2: "staph"}


def test_folders_added_in_one_command_keep_their_own_labels(bench, tmp_path):
    for seed, day in enumerate(["mon", "tue"]):
        (tmp_path / day).mkdir()
        (tmp_path / day / "IMG_1.jpg").write_bytes(photo(seed))
        (tmp_path / day / "labels.csv").write_text(f"file,label\nIMG_1.jpg,{day}")
    add_files(bench.lab, "labelled", [tmp_path / "mon", tmp_path / "tue"])
    assert labels_by_photo(bench) == {0: "mon", 1: "tue"}


def test_a_folder_that_only_holds_a_batch_does_not_become_a_class(bench):
    for seed, key in enumerate(["week-3/0.jpg", "week-3/1.jpg", "week-3/2.jpg", "images/3.jpg"]):
        bench.put(f"labelled/{key}", photo(seed))
    bench.sheet("labelled/labels.csv", {"0.jpg": "coli", "1.jpg": "staph"})
    assert labels_by_photo(bench) == {0: "coli", 1: "staph"}
    assert bench.take_in().problems.count == 2


def test_a_photo_whose_label_is_held_outlives_the_clearing_of_unlabelled(bench):
    bench.put("labelled/E. coli/a.jpg", photo(0))
    bench.take_in()
    bench.put("unlabelled/b.jpg", photo(1))
    bench.sheet("labelled/labels.csv", {"b.jpg": "E.coli"})
    bench.take_in()
    bench.delete("unlabelled/b.jpg")
    assert "typo" in bench.status()["unlabelled/b.jpg"].problem
    assert bench.take_in().problems.count == 1
    rename_class(bench.lab, "E.coli", "E. coli")
    assert labels_by_photo(bench) == {0: "E. coli", 1: "E. coli"}


def test_a_stray_old_spelling_does_not_hold_the_established_class(embedded):
    embedded.put("labelled/E.coli/a.jpg", photo(0))
    embedded.take_in()
    embedded.delete("labelled/E.coli/a.jpg")
    embedded.put("labelled/E. coli/a.jpg", photo(0))
    embedded.take_in()
    embedded.put("labelled/E.coli/b.jpg", photo(1))
    assert labels_by_photo(embedded) == {0: "E. coli"}


def test_no_rename_merges_two_classes_unasked(embedded):
    for seed, name in enumerate(["coli", "staph"]):
        embedded.put(f"labelled/{name}/a.jpg", photo(seed))
    with pytest.raises(PetriError, match="cannot be undone"):
        rename_class(embedded.lab, "coli", "staph")
    rename_class(embedded.lab, "coli", "tmp")
    with pytest.raises(PetriError, match="former name of tmp"):
        rename_class(embedded.lab, "staph", "coli", merge=True)
    rename_class(embedded.lab, "tmp", "coli")
    assert labels_by_photo(embedded) == {0: "coli", 1: "staph"}


def test_a_correction_goes_to_the_photo_that_photo_status_shows_under_that_key(embedded):
    for seed in range(2):
        embedded.put("labelled/coli/a.jpg", photo(seed))
        embedded.take_in()
    embedded.delete("labelled/coli/a.jpg")
    embedded.put("labelled/staph/a.jpg", photo(1))
    correct_label(embedded.lab, "labelled/coli/a.jpg", "new", new_class=True, by="test")
    assert labels_by_photo(embedded) == {0: "new", 1: "staph"}


def test_a_dish_that_returns_resaved_and_without_its_id_keeps_its_split(embedded):
    embedded.configure(r"plate_id_pattern = 'P\d+'")
    splits = []
    for name, padding in (("P", b""), ("again-", b"\0")):
        embedded.delete(*embedded.keys("labelled"))
        for seed in range(10):
            embedded.put(f"labelled/cream/{name}{seed}.jpg", photo(seed) + padding)
        embedded.take_in()
        join_same_dishes(embedded.lab)
        embedded.freeze()
        splits.append([row.split for _, row in sorted(embedded.status().items())])
    assert splits[0] == splits[1]


def test_a_link_to_a_disk_that_is_not_mounted_is_reported(embedded, home):
    (home / "bucket/labelled/coli").symlink_to("/no/such/share")
    assert "mounted" in embedded.status()["labelled/coli"].problem
