"""`petri explain` and its flow, in this process: each new one would import torch again."""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from PIL import Image
from sqlalchemy import delete
from typer.testing import CliRunner

from petri_cli.main import app
from petri_core.counting.cardinality import BLUEPRINT, CLASSES
from petri_core.errors import PetriError
from petri_core.explain import similar
from petri_core.intake.corrections import rename_class
from petri_core.models.architectures import build_network
from petri_core.models.bundle import Bundle, Counting, Finder, Manifest, file_name
from petri_core.models.weights import to_bytes
from petri_core.promotion.store import store_bundle
from petri_core.storage.tables import Feature, Model
from petri_flows.explain import explain as explain_flow
from petri_flows.steps import run_here
from tests.support.bench import QUICK_PROBE, Bench, photo

pytestmark = pytest.mark.xdist_group("explain")

MODELS = f"""{QUICK_PROBE}
[model.convnext-small]
backbone = "convnext_atto"
pretrained = false
size = 64
views = 2
epochs = 1
draws_per_class = 4
batch_size = 4
"""
ODD_CLASS = "<b>a|b*"


@pytest.fixture(scope="module")
def trained_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PETRI_HOME", str(folder))
        bench = Bench("join_same_dishes = false")
        bench.configure("", MODELS)
        bench.upload("labelled", cream=8, red=8, swarm=8)
        bench.retrain()
        bench.retrain("dinov2-probe", "convnext-small-svm", "ensemble")
        bench.close()
    return folder


@pytest.fixture
def lab(trained_home, home, tmp_path):
    shutil.copytree(trained_home, home)
    bench = Bench("join_same_dishes = false")
    bench.configure("", MODELS)
    (folder := tmp_path / "desk").mkdir()
    (folder / "new.jpg").write_bytes(photo(1, 1))
    with chdir(folder):
        yield bench
    bench.close()


def run(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False).stdout


def explained(*arguments):
    (row,) = json.loads(run("explain", *arguments, "--json"))
    return row


def version_of(lab, name):
    return lab.one("SELECT max(version) FROM models WHERE name = :name", name=name)


def test_the_answer_is_that_of_predict_under_todays_names(lab):
    rename_class(lab.lab, "red", ODD_CLASS)
    (predicted,) = json.loads(run("predict", "new.jpg", "--json"))
    row = explained("new.jpg", "--map", "all")
    del predicted["problem"]
    assert {key: row[key] for key in predicted} == predicted
    assert row["label"] == row["class"] == row["similar"][0]["label"] == ODD_CLASS
    assert len({found["map"] for found in row["maps"]}) == 6
    distances = [plate["distance"] for plate in row["similar"]]
    assert distances == sorted(distances)
    page = Path(row["out"]).read_text()
    assert page.count("<img") == 1 + 6 + 6
    assert "&lt;b&gt;a|b*" in page
    assert ODD_CLASS not in page

    other = explained("new.jpg", "--class", "Cream", "--similar", "0")
    assert (other["label"], other["class"], other["similar"]) == (ODD_CLASS, "cream", [])
    assert other["maps"][0] not in row["maps"]


def test_similar_plates_leave_out_the_photos_own_plate_and_show_each_plate_once(lab):
    a, b, c, d = lab.keys("labelled/red")[:4]
    lab.put("labelled/ids.csv", f"file,plate_id\n{a},P1\n{b},P1\n{c},P2\n{d},P2\n")
    files = {plate["file"] for plate in explained(Path(a).name, "--similar", "50")["similar"]}
    assert not files & {a, b}
    assert len(files & {c, d}) == 1
    assert len(files) == 24 - 3


def test_cached_features_give_the_same_neighbours_as_fresh_ones_on_postgres(served, tmp_path):
    served.upload("labelled", cream=5, red=5)
    served.configure("join_same_dishes = false\ngate.max_p = 1")
    served.retrain()
    asked = served.keys("labelled/red")[0], "--out", str(tmp_path)
    cached = explained(*asked)["similar"]
    with served.lab.db.writing() as session:
        session.execute(delete(Feature))
    fresh = explained(*asked)["similar"]
    assert len(cached) == 6
    assert [p["distance"] for p in cached] == pytest.approx(
        [p["distance"] for p in fresh], abs=0.02
    )


def test_a_network_borrows_a_probes_cache_or_says_how_few_plates_it_compared(lab, monkeypatch):
    def page():
        row = explained("new.jpg", "--version", version_of(lab, "convnext-small"))
        assert len(row["similar"]) == 6
        return Path(row["out"]).read_text()

    monkeypatch.setattr(similar, "MOST_COMPUTED", 4)
    probe = version_of(lab, "dinov2-probe")
    assert f"among 24 labelled photos of other plates, in the features of {probe}" in page()
    with lab.lab.db.writing() as session:
        for holder in (probe, version_of(lab, "ensemble")):
            session.get_one(Model, holder).pruned = True
    assert re.search(r"among \d+ of 24 labelled photos .* features of convnext-small", page())


def test_each_member_of_an_ensemble_has_its_map_an_svm_too(lab):
    row = explained("new.jpg", "--version", version_of(lab, "ensemble"), "--similar", "0")
    assert [(found["member"], bool(found["peak"])) for found in row["maps"]] == [
        (1, True),
        (2, True),
    ]
    assert "convnext_atto SVM" in Path(row["out"]).read_text()


def test_only_an_earlier_page_is_ever_written_over(lab):
    Image.open("new.jpg").save("mine.png")
    Path("mine.html").write_text("notes")
    before = Path("mine.png").read_bytes()
    assert explained("mine.png", "--out", "mine.png", "--similar", "0")["out"] == "mine-2.png"
    assert Image.open("mine-2.png").width > 600
    assert explained("mine.png", "--out", "mine.html")["out"] == "mine-2.html"
    assert (Path("mine.png").read_bytes(), Path("mine.html").read_text()) == (before, "notes")
    said = [run("explain", "new.jpg", "--out", "pages", "--stage", stage) for stage in "12"]
    assert all(text.endswith("pages/new-explained.html\n") for text in said)


def test_mistakes_name_their_remedy(lab):
    Path("broken.jpg").write_bytes(photo(1)[:900])
    mistakes = {
        (): "Give a PHOTO",
        ("new.jpg", "--kernels"): "Give no PHOTO",
        ("absent.jpg",): "no such file here.*No photo is called",
        (".",): "is a folder",
        ("broken.jpg",): "^broken.jpg: ",
        ("new.jpg", "--class", "blue"): "Its classes are cream, red and swarm",
        ("new.jpg", "--task", "count", "--class", "9"): "Give outlier, or 1 to 6",
        ("new.jpg", "--version", "starter-1"): "It is for the task count",
        ("new.jpg", "--version", "geometric-1"): "petri crop",
        ("new.jpg", "--out", "new.jpg"): "neither .html nor .png",
    }
    for arguments, remedy in mistakes.items():
        with pytest.raises(PetriError, match=remedy):
            run("explain", *arguments)
    assert not list(Path().glob("*.html"))


def test_the_flow_shows_the_pictures_and_reads_only_the_bucket(lab):
    lab.put("unlabelled/today/IMG_1.jpg", photo(2, 3))
    account = run_here(explain_flow, photo="IMG_1.jpg")
    assert "labels unlabelled/today/IMG_1.jpg as swarm" in account.headline
    assert account.markdown().count("](data:image/jpeg") == 1 + 6
    (key,) = lab.keys("reports/explained")
    assert key in account.notes[-1]
    with pytest.raises(PetriError, match="No photo is called"):
        run_here(explain_flow, photo=str(Path("new.jpg").resolve()))


def test_kernels_are_drawn_for_a_classifier(lab):
    row = explained("--kernels", "--version", version_of(lab, "convnext-small"), "--steps", "1")
    assert [layer["layer"].split(".")[1] for layer in row["layers"]] == list("0123")
    assert Path(row["out"]).read_text().count("<img") == 4 * 2


def test_segments_are_mapped_by_the_newest_microbianet_once_there_is_one(lab):
    Path("plate.jpg").write_bytes(photo(3, 0))
    (counted,) = json.loads(run("count", "plate.jpg", "--json"))
    row = explained("plate.jpg", "--task", "count")
    assert (row["count"], row["segments"]) == (counted["count"], [])
    assert "--model microbianet" in row["notes"][-1]
    assert explained("--kernels", "--task", "count", "--steps", "1")["model_version"] == "starter-1"

    weights = to_bytes(build_network(BLUEPRINT, len(CLASSES), None).state_dict())
    counter = Counting(kind="microbianet", weights=file_name("counter", weights))
    manifest = Manifest(
        task="count", finder=Finder(version="geometric-1"), counter=counter, proof={}
    )
    stored = store_bundle(lab.lab, "system/models/m", Bundle(manifest, lambda _: weights))
    with lab.lab.db.writing() as session:
        session.add(
            Model(
                version="microbianet-v9",
                number=9,
                task="count",
                name="microbianet",
                training_key="",
                folder="system/models/m",
                manifest_sha256=stored,
            )
        )
    row = explained("plate.jpg", "--task", "count")
    assert (row["count"], row["maps_version"]) == (counted["count"], "microbianet-v9")
    assert "the newest MicrobiaNet" in row["notes"][-1]
    page = Path(row["out"]).read_text()
    assert page.count('alt="Segment ') == len(row["segments"]) > 5
    assert "EigenGrad-CAM" in page
    assert len(explained("--kernels", "--task", "count", "--steps", "1")["layers"]) == 4
