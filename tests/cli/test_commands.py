import numpy as np
import pytest
from PIL import Image

from petri_core.synthetic.plates import draw_empty_bench, draw_plate
from tests.support.bench import encoded, petri, petri_json, photo
from tests.support.photos import turned
from tests.support.proteus import proteus_folders, share_right


def test_real_plates_are_learnt_from_two_dates_and_scored_right_on_the_third(
    embedded, real_plates, tmp_path
):
    embedded.configure("", models="")
    labelled, unlabelled = proteus_folders(real_plates, tmp_path)
    petri("add", "labelled", labelled)
    petri("add", "unlabelled", unlabelled)
    assert "is the new champion" in petri("retrain", "--model", "dinov2-probe")
    assert share_right(embedded) >= 0.9


def test_a_lab_is_steered_from_the_command_line(embedded, tmp_path):
    assert "no champion yet" in petri("predict", __file__, fails=True)
    embedded.upload("labelled", cream=8, red=8)
    embedded.retrain()
    embedded.upload("labelled", streak=8)
    embedded.retrain()
    assert "v1 is the champion again" in petri("rollback", "--reason", "wrong labels")
    assert "is pinned" in petri("status")
    assert "unpinned" in petri("unpin")
    assert "dinov2-probe-v2" in petri("promote", "v9", fails=True)
    petri("promote", "dinov2-probe-v2", "--pin")
    newest = petri_json("models")[0]
    assert (newest["version"], newest["state"]) == ("dinov2-probe-v2", "champion, pinned")
    assert "wrong labels" in embedded.decisions()[2].reason

    (tmp_path / "good.jpg").write_bytes(photo(1, 2))
    (tmp_path / "bad.jpg").write_text("hello")
    stored = embedded.keys("system")
    good, bad, absent = petri_json(
        "predict", *(tmp_path / f"{n}.jpg" for n in ("good", "bad", "no"))
    )
    assert (good["label"], good["problem"]) == ("streak", None)
    assert (bad["label"], bad["needs_review"]) == (None, True)
    assert "not a photo" in bad["problem"]
    assert "No such file" in absent["problem"]
    assert embedded.keys("system") == stored


def test_crop_gives_the_box_in_the_upright_photo_and_overwrites_nothing(home, tmp_path):
    plate = draw_plate(3, 0, width=2000, height=1500)
    for folder, data in {
        "a": turned(plate.rgb, 6, "JPEG"),
        "b": encoded(draw_empty_bench(1)),
    }.items():
        (tmp_path / "in" / folder).mkdir(parents=True)
        (tmp_path / "in" / folder / "IMG.jpg").write_bytes(data)
    dish, bare = petri_json("crop", tmp_path / "in", "--out", tmp_path / "out")
    truth = [*plate.outline.min(axis=0), *plate.outline.max(axis=0)]
    assert np.abs(np.subtract(dish["box"], truth)).max() < 50
    assert (dish["found"], bare["found"], bare["box"]) == (True, False, [0, 0, 640, 480])
    assert [Image.open(file).size for file in (tmp_path / "out").iterdir()] == [(320, 320)] * 2


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("add labelled no-such-folder", "no file or folder no-such-folder"),
        ("add labelled pyproject.toml --label ../x", "cannot be a class folder's name"),
        ("retrain --model resnet", "Choose from: dinov2-probe"),
        ("rollback", "no earlier champion"),
        ("pin", "no champion yet"),
        ("worker cpu", "PETRI_SERVER_URL"),
        ("crop pyproject.toml --out pyproject.toml", "File exists"),
    ],
)
def test_a_mistake_gets_one_line_with_the_cause(home, arguments, said):
    (line,) = petri(*arguments.split(), fails=True).splitlines()
    assert said in line
