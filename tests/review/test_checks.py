import io

import cv2
import numpy as np
import openpyxl
from PIL import Image

from petri_core.intake.corrections import correct_label, set_apart
from petri_core.synthetic.plates import draw_plate
from tests.support.bench import encoded
from tests.support.photos import upright


def retake(seed, angle, light=1.0):
    image = Image.fromarray(draw_plate(seed, 0, width=640, height=640).rgb).rotate(
        angle, Image.BICUBIC
    )
    return encoded(np.clip(np.asarray(image) * light, 0, 255).astype(np.uint8), quality=85)


def plates(bench):
    bench.take_in()
    rows = bench.sql("SELECT object_key, plate, split FROM photo_status")
    return {key.rpartition("/")[2]: (plate, split) for key, plate, split in rows}


def table(account, title):
    return next(table for table in account.tables if table.title == title)


def test_a_dish_photographed_again_joins_before_splits_and_staff_can_undo_it(bench):
    bench.upload("labelled", cream=4, red=4)
    for name, angle, light in (("a", 0, 1), ("b", 90, 0.8), ("c", 200, 1.1)):
        bench.put(f"labelled/cream/{name}.jpg", retake(1, angle, light))
    joined = table(bench.retrain(), "Photos joined as one dish")
    assert [row[0] for row in joined.rows] == ["3 photos"]
    assert joined.pictures[0].startswith("data:image/jpeg")
    found = plates(bench)
    assert found["a.jpg"] == found["b.jpg"] == found["c.jpg"]
    assert len(set(found.values())) == 9

    set_apart(bench.lab, "c.jpg", True)
    bench.retrain()
    after = plates(bench)
    assert after["a.jpg"] == after["b.jpg"] != after["c.jpg"]
    assert after["c.jpg"][1] == found["c.jpg"][1]


def test_a_join_never_unites_plates_that_staff_gave_different_ids(embedded):
    for name, angle in (("a", 0), ("b", 90), ("c", 180)):
        embedded.put(f"labelled/cream/{name}.jpg", retake(1, angle))
    embedded.put("labelled/ids.csv", "file,plate_id\na.jpg,P1\nb.jpg,P2\n")
    embedded.retrain()
    found = plates(embedded)
    assert found["a.jpg"][0] != found["b.jpg"][0]
    assert found["c.jpg"] in (found["a.jpg"], found["b.jpg"])


def test_a_wrong_label_and_a_poor_photo_are_shown_and_nothing_is_relabelled(bench):
    bench.upload("labelled", cream=15, red=15)
    bench.freeze()
    wrong = next(
        k for k, row in sorted(bench.status().items()) if (row.split, row.label) == ("train", "red")
    )
    bench.sheet("labelled/slip.csv", {wrong: "cream"})
    bench.put("labelled/red/shaken.jpg", encoded(cv2.blur(upright(), (15, 15))))
    account = bench.retrain()
    assert table(account, "Likely wrong labels").rows[0][:3] == [wrong, "cream", "red"]
    assert "blurred" in dict(table(account, "Poor photos").rows)["labelled/red/shaken.jpg"]
    assert bench.labels()[wrong] == "cream"
    book = openpyxl.load_workbook(io.BytesIO(bench.lab.bucket.read("reports/checks.xlsx")))
    assert book["Likely wrong labels"]["B2"].value == wrong
    assert book["Poor photos"]._images
    # 10 are held out once a class has 48.
    assert [row[-1] for row in account.tables[1].rows] == ["32", "33"]

    correct_label(bench.lab, wrong, "cream", new_class=False, by="test")
    assert wrong not in bench.retrain().text()


def test_a_new_medium_and_a_new_class_mix_are_told_of_and_the_usual_is_not(embedded):
    embedded.upload("labelled", cream=20, red=20)
    embedded.upload("unlabelled", cream=12, red=12)
    assert not embedded.retrain().to_tell
    embedded.upload("unlabelled", red=70)
    assert "are red far more often" in embedded.score().to_tell[0]
    embedded.upload("unlabelled", swarm=60)
    assert "camera, the light or the medium" in embedded.retrain().to_tell[0]
