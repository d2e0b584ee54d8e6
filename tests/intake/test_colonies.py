import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from petri_core.errors import UnreadableError
from petri_core.intake.add import add_files
from petri_core.intake.marks import read_marks, read_yolo, stored_colonies
from petri_core.intake.tallies import read_count, segment_count
from petri_core.scoring.features import StoredPhotos
from tests.support.bench import encoded, photo
from tests.support.colonies import agar, labelme, microbia, yolo

SIZE = 320, 240
CIRCLES = [(100, 60, 8), (200, 120, 4), (150, 200, 6)]


def marks_of(bench, example):
    stored = StoredPhotos(bench.lab, None).copy(example.colonies.marks)
    return stored_colonies(stored, *SIZE) * (*SIZE, SIZE[0])


def counts(bench):
    """By file name, for what would train or be tested tonight."""
    names = {row.sha256: key.rpartition("/")[2] for key, row in bench.status().items()}
    return {names.get(e.sha256, "gone"): e.count for e in bench.freeze("count").examples}


def crop(seed):
    return encoded(np.random.default_rng(seed).integers(0, 255, (40, 40, 3), np.uint8), "PNG")


def test_every_format_gives_the_same_colonies(bench):
    files = {
        "a.txt": yolo(CIRCLES, SIZE),
        "b.json": labelme(CIRCLES, SIZE, "circle"),
        "c.json": labelme(CIRCLES, SIZE, "rectangle"),
        "d.json": agar(CIRCLES),
        "e.json": labelme(CIRCLES, SIZE, "point"),
    }
    for seed, (name, text) in enumerate(files.items()):
        bench.put(f"colonies/{name[0]}.jpg", photo(seed))
        bench.put(f"colonies/{name}", text)
    examples = bench.freeze("count").examples
    found = [marks_of(bench, example) for example in examples]
    assert [example.count for example in examples] == [3] * 5
    assert all(np.allclose(f[:, :2], np.array(sorted(CIRCLES))[:, :2], atol=0.01) for f in found)
    assert sorted(f[:, 2].round(1).tolist() for f in found) == [[0, 0, 0]] + [[8, 6, 4]] * 4
    assert {row.split for row in bench.status().values()} == {"train", "validation", "held_out"}


def test_a_yolo_export_is_taken_as_it_comes(embedded, tmp_path):
    files = {"data.yaml": "nc: 1", "classes.txt": "colony", "README.roboflow.txt": "Made by"}
    for seed, part in enumerate(("train", "val")):
        files[f"images/{part}/1.rf.a.jpg"] = photo(seed)
        files[f"labels/{part}/1.rf.a.txt"] = yolo(CIRCLES[: 2 * seed], SIZE)
    for name, data in files.items():
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "set" / name).write_bytes(data.encode() if isinstance(data, str) else data)
    assert not add_files(embedded.lab, "colonies", [tmp_path / "set"]).refused
    assert {key: (row.colony_count, row.problem) for key, row in embedded.status().items()} == {
        "colonies/images/train/1.rf.a.jpg": (0, None),
        "colonies/images/val/1.rf.a.jpg": (2, None),
    }


def test_plates_with_counts_alone_are_all_held_out_until_they_get_marks(bench):
    cells = {"a": "12", "b": "TNTC", "c": "0", "d": "", "e": "about 40"}
    for seed, name in enumerate(cells):
        bench.put(f"colonies/{name}.jpg", photo(seed))
    bench.put("colonies/n.csv", "File;CFU\r\n" + "".join(f"{k};{v}\r\n" for k, v in cells.items()))
    assert counts(bench) == {"a.jpg": 12, "b.jpg": None, "c.jpg": 0}
    status = bench.status()
    assert [status[f"colonies/{name}.jpg"].split for name in "abcd"] == ["held_out"] * 3 + [None]
    assert "no count" in status["colonies/d.jpg"].problem
    assert "row 6: about 40 is not a count" in status["colonies/e.jpg"].problem
    assert not bench.freeze("count").teaches("density")

    bench.put("colonies/a.txt", yolo(CIRCLES, SIZE))
    assert counts(bench)["a.jpg"] == 3
    assert bench.status()["colonies/a.jpg"].split == "train"
    assert set(bench.labels().values()) == {None}


def test_marks_that_fall_far_short_of_the_stated_count_do_not_train(embedded):
    for seed, name in enumerate("ab"):
        embedded.put(f"colonies/{name}.jpg", photo(seed))
        embedded.put(f"colonies/{name}.txt", yolo(CIRCLES, SIZE))
    embedded.put("colonies/n.csv", "file,count\na.jpg,4\nb.jpg,90\n")
    examples = embedded.freeze("count").examples
    assert {e.count: e.only_counted for e in examples} == {4: False, 90: True}
    assert "marks 3 colonies, but" in embedded.status()["colonies/b.jpg"].problem


def test_marks_follow_edits_and_deletions_but_not_a_reused_name(embedded):
    bench = embedded
    bench.put("colonies/a.jpg", photo(1))
    bench.put("colonies/a.txt", yolo(CIRCLES, SIZE))
    (first,) = bench.freeze("count").examples
    bench.put("colonies/a.txt", yolo(CIRCLES[:1], SIZE))
    assert counts(bench) == {"a.jpg": 1}
    assert len(marks_of(bench, first)) == 3  # an old snapshot can still be trained

    bench.put("colonies/a.jpg", photo(2))
    assert counts(bench) == {"gone": 1}
    assert "no count" in bench.status()["colonies/a.jpg"].problem
    bench.delete("colonies/a.txt")
    assert counts(bench) == {}


def test_an_uncountable_agar_plate_is_too_many_and_boxes_must_fit_their_photo(embedded):
    files = {"a": json.dumps({"colonies_number": -1, "labels": []}), "b": agar([(900, 60, 8)])}
    files["c"] = labelme(CIRCLES, SIZE[::-1], "point")
    for seed, (name, text) in enumerate(files.items()):
        embedded.put(f"colonies/{name}.jpg", photo(seed))
        embedded.put(f"colonies/{name}.json", text)
    assert counts(embedded) == {"a.jpg": None}
    status = embedded.status()
    assert status["colonies/a.jpg"].too_many
    assert "size at which it was marked" in status["colonies/b.json"].problem
    assert "240 × 320" in status["colonies/c.json"].problem


def test_segments_come_from_folders_and_from_microbia_s_list(bench):
    for seed, folder in enumerate(["1_colony", "Two-colonies", "3", "outlier"]):
        bench.put(f"colonies/mine/{folder}/{seed}.png", crop(seed))
    bench.put("colonies/3/plate.jpg", encoded(Image.new("RGB", (800, 600), "red")))
    kinds = {"x": "6 Colonies", "y": "Outlier", "z": "Confluential"}
    for seed, name in enumerate(kinds, 10):
        bench.put(f"colonies/set/segments/{name}.png", crop(seed))
        bench.put(f"colonies/set/masks/{name}.png", crop(seed + 10))
    bench.put("colonies/set/enumeration_segments.json", microbia(kinds))
    assert counts(bench) == {"0.png": 1, "1.png": 2, "2.png": 3, "3.png": 0, "x.png": 6, "y.png": 0}
    status, examples = bench.status(), bench.freeze("count").examples
    assert {key for key, row in status.items() if row.problem} == {"colonies/3/plate.jpg"}
    assert {(e.label, e.split) for e in examples} == {("segment", "train")}
    assert [bench.freeze("count").teaches(m) for m in ("density", "microbianet")] == [False, True]
    (six,) = (example for example in examples if example.count == 6)
    assert six.colonies.marks == status["colonies/set/masks/x.png"].sha256


def test_a_count_sheet_and_a_label_sheet_never_take_each_other_s_photos(embedded):
    embedded.put("unlabelled/a.jpg", photo(1))
    embedded.put("colonies/n.csv", "file,count\na.jpg,7\n")
    embedded.put("colonies/b.jpg", photo(2))
    embedded.sheet("labelled/l.csv", {"b.jpg": "red"})
    status = embedded.status()
    assert "matches no photo" in status["colonies/n.csv"].problem
    assert "matches no photo" in status["labelled/l.csv"].problem

    embedded.put("colonies/n.csv", "file,count\nunlabelled/a.jpg,7\n")
    assert counts(embedded) == {"a.jpg": 7}
    embedded.delete("unlabelled/a.jpg")
    assert counts(embedded) == {"gone": 7}


def test_marks_that_come_first_wait_for_their_own_photo(embedded):
    embedded.put("colonies/mon/1.jpg", photo(1))
    embedded.put("colonies/mon/1.txt", yolo(CIRCLES, SIZE))
    embedded.take_in()
    embedded.put("colonies/tue/annotations/1.txt", yolo(CIRCLES[:1], SIZE))
    assert "matches no photo" in embedded.status()["colonies/tue/annotations/1.txt"].problem
    embedded.put("colonies/tue/1.jpg", photo(2))
    assert [row.colony_count for _, row in sorted(embedded.status().items())] == [3, 1]

    embedded.delete("colonies/mon/1.jpg", "colonies/mon/1.txt")
    embedded.take_in()
    embedded.put("colonies/mon/1.jpg", photo(3))
    embedded.put("colonies/mon/1.txt", yolo(CIRCLES, SIZE))
    assert embedded.status()["colonies/mon/1.jpg"].colony_count == 3


def test_sets_with_the_same_names_keep_their_own_marks_and_an_old_one_undoes_nothing(
    embedded, tmp_path
):
    def add(name, seed, colonies):
        (images := tmp_path / name / "images").mkdir(parents=True, exist_ok=True)
        (labels := tmp_path / name / "labels").mkdir(exist_ok=True)
        (images / "1.jpg").write_bytes(photo(seed))
        (labels / "1.txt").write_text(yolo(CIRCLES[:colonies], SIZE))
        add_files(embedded.lab, "colonies", [labels, images])
        return [row.colony_count for _, row in sorted(embedded.status().items())]

    assert add("first", 1, 1) == [1]
    assert add("corrected", 1, 2) == [2]
    assert add("other", 2, 3) == [2, 3]
    assert add("first", 1, 1) == [2, 3]


def test_roboflow_s_altered_copies_are_one_plate(embedded):
    for seed in range(4):
        embedded.put(f"colonies/train/{seed // 2}_jpg.rf.{seed:032x}.jpg", photo(seed))
    plates = [row.plate for _, row in sorted(embedded.status().items())]
    assert plates[0] == plates[1] != plates[2] == plates[3]


def test_a_list_of_segments_that_goes_bad_stops_nothing_else(embedded):
    for kind in ("1 Colony", "Lots"):
        embedded.put("colonies/segments/x.png", crop(1))
        embedded.put("colonies/enumeration_segments.json", microbia({"x": kind}))
        embedded.take_in()
    embedded.put("labelled/a.jpg", photo(1))
    embedded.sheet("labelled/labels.csv", {"a.jpg": "red"})
    embedded.put("colonies/n.csv", "file,count\nx.png,1")
    status = embedded.status()
    assert status["labelled/a.jpg"].label == "red"
    assert "the type 'Lots'" in status["colonies/enumeration_segments.json"].problem


@pytest.mark.parametrize(
    ("cells", "count"),
    [
        (["12", " 12 ", "12.0", "12,00", "012"], 12),
        (["1200", "1,200", "1 200"], 1200),
        (["0", "NG", "No growth"], 0),
        (["TNTC", "t.n.t.c.", "Too many", "too_many", "-1", ">300", "> 250", "300+", "lawn"], None),
    ],
)
def test_counts_are_read_as_people_type_them(cells, count):
    assert [read_count(cell) for cell in cells] == [count] * len(cells)


@pytest.mark.parametrize(
    "cell", ["12.5", "-3", "1e3", "1,000", "18.667", "<1", ">5", "99999999", "n/a"]
)
def test_what_is_no_plain_count_is_refused(cell):
    with pytest.raises(UnreadableError, match="Write"):
        read_count(cell)


def test_only_names_of_counts_make_a_folder_one_of_segments():
    names = ["6 Colonies", "One-colony", "outliers", "images", "2027", "plate_2"]
    assert [segment_count(name) for name in names] == [6, 1, 0, None, None, None]


def test_yolo_files_read_the_same_however_they_were_saved():
    clean = read_yolo(b"0 0.5 0.5 0.2 0.1\n")
    for text in (
        "\ufeff0\t0.5\t0.5\t0.2\t0.1\r\n\r\n",
        "3 0.5 0.5 0.2 0.1 0.93",
        "0 0.4 0.45 0.6 0.45 0.6 0.55 0.4 0.55",
        "0 0.5 0.5 0.2 0.1\n0 0.5 0.5 0.2 0.1",
    ):
        assert read_yolo(text.encode()) == clean


@pytest.mark.parametrize("line", ["0 120 80 10 10", "0 0,5 0,5 0,1 0,1", "0 .5 .5", "0 nan 0 0 0"])
def test_a_line_that_is_no_yolo_box_is_named(line):
    with pytest.raises(UnreadableError, match="Line 2"):
        read_yolo(f"0 0.5 0.5 0.1 0.1\n{line}".encode())


def test_agar_s_defects_and_labelme_s_dish_are_no_colonies():
    file = json.loads(agar(CIRCLES))
    file["labels"][0]["class"], file["colonies_number"] = "Defect", 2
    assert read_marks(file).count == 2
    with pytest.raises(UnreadableError, match="is 7, but there are 3 boxes"):
        read_marks(file | {"colonies_number": 7})
    file = json.loads(labelme(CIRCLES, SIZE, "circle"))
    file["shapes"][0]["label"] = "Dish"
    assert read_marks(file).count == 2
    assert read_marks(file | {"flags": {"too_many": True}}).count is None


anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(-2, 400) | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=6,
)


@given(st.data())
def test_a_damaged_file_of_marks_is_read_or_refused_but_never_crashes(data):
    file = json.loads(data.draw(st.sampled_from([agar(CIRCLES), labelme(CIRCLES, SIZE, "circle")])))
    part = data.draw(st.sampled_from([file, (file.get("labels") or file["shapes"])[0]]))
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(anything)
    try:
        marks = read_marks(file)
    except UnreadableError:
        return
    json.dumps(marks.summary(), allow_nan=False)
    assert np.isfinite(stored_colonies(marks.stored(), *SIZE)).all()
