import json

import numpy as np

from petri_core.promotion import registry
from petri_core.promotion.store import load_bundle
from tests.support.bench import encoded, petri, petri_json, photo
from tests.support.photos import turned

WIDTH, HEIGHT = 256, 192


def bar(seed):
    """A long tray, which is nothing like what the geometric finder looks for, and its corners."""
    x, y = np.random.default_rng(seed).integers(5, (70, 115))
    rgb = np.full((HEIGHT, WIDTH, 3), 20, np.uint8)
    rgb[y : y + 70, x : x + 180] = 220, 190, 130
    return rgb, [[int(x), int(y)], [int(x) + 180, int(y) + 70]]


def labelme(name, points, size=(WIDTH, HEIGHT)):
    shapes = [{"label": "dish", "shape_type": "rectangle", "points": points}]
    return json.dumps(
        {"imagePath": name, "imageWidth": size[0], "imageHeight": size[1], "shapes": shapes}
    )


def add_outlined(bench, count):
    for seed in range(count):
        rgb, points = bar(seed)
        bench.put(f"outlines/{seed}.jpg", turned(rgb, 6, "JPEG"))
        bench.put(f"outlines/{seed}.json", labelme(f"{seed}.jpg", points))


def finder_of(bench, version):
    return load_bundle(bench.lab, registry.find_model(bench.lab, version)).manifest.finder.version


def test_a_segmenter_takes_over_only_by_a_better_overlap_and_old_classifiers_keep_their_finder(
    embedded, tmp_path
):
    embedded.upload("labelled", cream=8, red=8)
    embedded.retrain()
    add_outlined(embedded, 200)
    settings = "[dish]\nstart = 'yaml'\nsize = 96\ndrawn_plates = {}\nepochs = {}"
    embedded.configure(settings.format(4, 1))
    embedded.retrain(task="dish")
    embedded.configure(settings.format(0, 18))
    account = embedded.retrain(task="dish")
    assert embedded.champion("dish") == "yolov8n-seg-v3", account.text()
    assert "Mask IoU" in account.headline
    assert embedded.decisions()[1].action == "kept"

    rgb, (start, end) = bar(999)
    (tmp_path / "tray.png").write_bytes(encoded(rgb, "PNG"))
    (row,) = petri_json("crop", tmp_path / "tray.png", "--out", tmp_path / "crops")
    assert np.abs(np.array(row["box"]) - [*start, *end]).max() < 16

    (key,) = embedded.upload("unlabelled", red=1)
    embedded.score()
    assert embedded.predictions()[key].label == "red"
    assert all("geometric-1" in key for key in embedded.keys("system/prepared"))
    embedded.retrain()
    assert finder_of(embedded, "dinov2-probe-v1") == "geometric-1"
    assert finder_of(embedded, "dinov2-probe-v4") == finder_of(embedded, "yolov8n-seg-v3")


def test_an_exported_outline_is_held_out_only_if_a_person_changed_or_confirmed_it(bench, tmp_path):
    for day in range(12):  # a camera gives them all one name
        bench.put(f"unlabelled/{day}/IMG_0001.jpg", photo(1000 + day))
    petri("export", "outlines", "--out", tmp_path / "out")
    files = sorted((tmp_path / "out").glob("*.json"))
    assert len(files) == 12
    for number, file in enumerate(files[:6]):
        outline = json.loads(file.read_text())
        if number % 2:
            outline["flags"]["confirmed"] = True
        else:
            outline["shapes"][0]["points"][0][0] += 2
        file.write_text(json.dumps(outline))
    edited = files[0].read_text()
    assert "already" in petri("export", "outlines", "--out", tmp_path / "out", fails=True)
    assert files[0].read_text() == edited
    petri("add", "outlines", tmp_path / "out")
    assert len(bench.freeze("dish").examples) == 12
    splits = [bench.status()[f"outlines/{file.stem}.jpg"].split for file in files]
    assert set(splits[6:]) == {"train"}
    assert "held_out" in splits[:6]


def test_crossval_measures_the_segmenter_too(embedded):
    add_outlined(embedded, 8)
    embedded.configure("[dish]\nstart = 'yaml'\nsize = 64\ndrawn_plates = 0\nepochs = 1")
    (row,) = petri_json("crossval", "--task=dish", "--folds=2", "--repeats=1")
    assert (row["model"], row["problem"]) == ("yolov8n-seg", None)
    assert 0 <= row["mean"] < 0.5  # one step teaches it nothing


def test_an_outline_that_fits_no_photo_is_reported(embedded):
    embedded.put("outlines/a.jpg", photo(1))
    embedded.put("outlines/a.json", labelme("a.jpg", [[0, 0], [99, 99]], size=(240, 320)))
    embedded.put("outlines/b.json", labelme("b.jpg", [[0, 0], [99, 99]]))
    embedded.put("outlines/c.json", "{")
    problems = {key[9:]: row.problem for key, row in embedded.status().items()}
    assert "the upright photo has 320 × 240" in problems["a.json"]
    assert "matches no photo" in problems["b.json"]
    assert "not JSON" in problems["c.json"]
    assert "No outline can be held out" in embedded.retrain(task="dish").verdict
