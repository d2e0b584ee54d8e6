"""Score, export, fill in, upload, retrain."""

import csv
import io
import json
from xml.etree import ElementTree

import openpyxl
import pytest

from petri_core.errors import UnreadableError
from petri_core.intake.corrections import rename_class
from petri_core.intake.sheets import read_sheet
from petri_core.reports import exports, status
from petri_core.review.queue import pick_for_review
from tests.support.bench import petri, photo


def truth(key):
    return key.split("/")[1]


@pytest.fixture
def scored(bench):
    """A champion that has never seen a swarm, and 60 scored plates of which 20 are swarms."""
    bench.upload("labelled", cream=12, red=12)
    bench.upload("unlabelled", cream=20, red=20, swarm=20)
    bench.retrain()
    return bench


def test_a_filled_in_review_sheet_teaches_the_next_night_a_better_model(scored, tmp_path):
    petri("export", "review", "--out", tmp_path / "review.xlsx")
    book = openpyxl.load_workbook(tmp_path / "review.xlsx")
    sheet = book["Review"]
    header, *cells = sheet.iter_rows()
    rows = [{name.value: cell for name, cell in zip(header, row, strict=True)} for row in cells]
    assert len(sheet._images) == len(rows)
    assert sheet.data_validations.dataValidation[0].formula1 == "Classes!$A$1:$A$2"
    at_random = {row["file"].value for row in rows if row["suggestion"].value is None}
    doubtful = {row["file"].value for row in rows} - at_random
    assert len(at_random) == 3
    assert sum(truth(key) == "swarm" for key in doubtful) >= 15

    scored.put("labelled/untouched.xlsx", (tmp_path / "review.xlsx").read_bytes())
    assert not any(scored.labels()[key] for key in doubtful)

    for row in rows:
        row["label"].value = truth(row["file"].value)
    book.save(tmp_path / "review.xlsx")
    reused = sorted(doubtful)[0]
    scored.delete(*sorted(doubtful)[1:])
    scored.put(reused, photo(1, 0))  # a camera has taken the name for another plate
    scored.take_in()
    petri("add", "labelled", tmp_path / "review.xlsx")
    later = scored.upload("unlabelled", swarm=4)
    scored.upload("labelled", swarm=5)
    assert "it knows swarm" in scored.retrain().headline

    answers = scored.predictions()
    assert [answers[key].label for key in later] == ["swarm"] * 4
    assert answers[reused].confirmed_label is None
    assert all(answers[key].confirmed_label == truth(key) for key in at_random)
    confirmed = scored.sql("SELECT object_key FROM prediction_log WHERE event = 'confirmed'")
    assert {key for (key,) in confirmed} == at_random | doubtful
    splits = scored.sql("SELECT object_key, split FROM photo_status WHERE label IS NOT NULL")
    assert {split for key, split in splits if key in doubtful} == {"train"}
    assert any(
        "random plate" in note and "interval" in note for note in status.status(scored.lab).notes
    )


def test_random_plates_stay_a_twentieth_and_get_ordinary_splits(embedded):
    embedded.upload("labelled", cream=8, red=8)
    embedded.upload("unlabelled", red=60)
    embedded.retrain()
    first = {item.key for item in pick_for_review(embedded.lab, 0)}
    assert first == {item.key for item in pick_for_review(embedded.lab, 0)}
    embedded.upload("unlabelled", red=20)
    embedded.score()
    keys = {item.key for item in pick_for_review(embedded.lab, 0)}
    assert (len(first), len(keys), first < keys) == (3, 4, True)
    embedded.sheet("labelled/labels.csv", dict.fromkeys(keys, "new"))
    embedded.freeze()
    assert {embedded.status()[key].split for key in keys} == {"train", "validation", "held_out"}


def test_label_studio_gets_tasks_and_only_submitted_choices_come_back(scored, tmp_path):
    exports.export_review(scored.lab, tmp_path / "tasks.json", 5)
    tasks = json.loads((tmp_path / "tasks.json").read_text())
    form = ElementTree.parse(tmp_path / "tasks.xml")
    assert [choice.get("value") for choice in form.iter("Choice")] == ["cream", "red"]
    assert all(task["data"]["image"].startswith("data:image/jpeg") for task in tasks)
    choice = {"result": [{"type": "choices", "from_name": "label", "value": {"choices": ["red"]}}]}
    tasks[0] |= {"annotations": [choice]}
    tasks[1] |= {"annotations": [choice | {"was_cancelled": True}]}
    tasks[2] |= {"annotations": [], "predictions": [choice], "drafts": [choice]}
    scored.put("labelled/project-1.json", json.dumps(tasks))
    labelled = [key for key, label in scored.labels().items() if label and "unlabelled" in key]
    assert labelled == [tasks[0]["data"]["file"]]


@pytest.mark.parametrize(
    ("image", "file"),
    [
        ("/data/upload/3/0a1b2c3d-bo%C3%AEte.jpg", "boîte.jpg"),
        ("/data/local-files/?d=photos/day%201/a.jpg", "/photos/day 1/a.jpg"),
        ("s3://petri/unlabelled/a #2.jpg", "s3://petri/unlabelled/a #2.jpg"),
    ],
)
def test_a_labs_own_label_studio_project_names_its_photos(image, file):
    result = [{"type": "choices", "value": {"choices": ["red"]}}]
    task = {"id": 7, "data": {"image": image}, "annotations": [{"result": result}]}
    (row,) = read_sheet("a.json", json.dumps([task]).encode())
    assert (row.place, row.file, row.label) == ("task 7", file, "red")


@pytest.mark.parametrize("text", ["{", "{}", "[1]", '[{"annotations": 3}]', '[{"image": "a"}]'])
def test_other_json_is_refused_with_what_to_do(text):
    with pytest.raises(UnreadableError, match="Label Studio"):
        read_sheet("a.json", text.encode())


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_exports_keep_names_as_text_and_labels_read_back_unchanged(bench, tmp_path, suffix):
    names = ["=1+1", "<script>", "a|b", "![x](y)", "$x^$", "../x"]
    keys = bench.upload("labelled", cream=6, red=6)
    bench.sheet("labelled/names.csv", dict(zip(keys, names, strict=False)))
    bench.put("unlabelled/boîte 1/培地+µ #2%.jpg", photo(1, 1))
    bench.configure("[gate]\nmax_p = 1")
    bench.retrain()
    rename_class(bench.lab, "red", "@red")
    for what in ("labels", "predictions"):
        exports.export_table(bench.lab, what, tmp_path / "out" / f"{what}{suffix}")
    (begun := tmp_path / f"begun{suffix}").write_text("someone's work")
    assert f"begun-2{suffix}" in exports.export_table(bench.lab, "labels", begun)
    assert begun.read_text() == "someone's work"
    labels, answers = (
        (tmp_path / "out" / f"{n}{suffix}").read_bytes() for n in ("labels", "predictions")
    )
    assert [row.label for row in read_sheet(f"a{suffix}", labels)] == [*names, *["@red"] * 6]
    if suffix == ".csv":
        (row,) = csv.DictReader(io.StringIO(answers.decode("utf-8-sig")))
        assert (row["file"], row["suggestion"]) == ("unlabelled/boîte 1/培地+µ #2%.jpg", "'@red")
