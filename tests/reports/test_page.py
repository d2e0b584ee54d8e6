"""Real nights' reports, read in a real browser."""

import json
import re
import subprocess
import sys
import tomllib
from dataclasses import replace

import numpy as np
import pytest

from petri_core.reports.page import plates, render
from petri_core.reports.page.shelf import newest_report
from petri_core.synthetic.looks import LOOKS
from petri_core.synthetic.plates import draw_look, draw_plate
from petri_core.synthetic.telltales import draw_inscribed
from tests.support.bench import QUICK_PROBE, encoded, petri
from tests.support.colonies import yolo

ON = "report = true\njoin_same_dishes = false\n"
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 740}
MARKUP, TWIN = '<img src=x onerror="alert(1)"> $\\frac{$', "大腸菌 'twin' = [" + "long " * 30 + "]"
IDLE_NIGHT = """
import sys
from petri_flows.flows import retrain
from petri_flows.steps import run_here

print(run_here(retrain).text(), {"torch", "matplotlib", "sklearn"} & set(sys.modules))
"""
NETWORKS = """
[training]
epochs = 2
draws_per_class = 4
batch_size = 4
[model.convnext-small]
backbone = "convnext_atto"
pretrained = false
size = 64
recipe = "natural"
views = 2
[model.broken]
backbone = "no-such-backbone"
"""


@pytest.fixture
def read(page, tmp_path):
    """Opens a lab's newest report, and holds it to what every report must be."""
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.on("request", lambda r: r.url.startswith(("data:", file.as_uri())) or complaints.append(r))
    file = tmp_path / "report.html"

    def read(bench, task="classify", missing=0):
        file.write_bytes(bench.lab.bucket.read(newest_report(bench.lab, task)))
        page.goto(file.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        for size in (PHONE, LAPTOP):
            page.set_viewport_size(size)
            box = page.locator(".replies").bounding_box()
            assert box["y"] + box["height"] <= size["height"]
            assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        assert page.evaluate("[...document.images].every(i => i.alt && i.naturalWidth)")
        assert page.evaluate("[...document.links].every(a => document.querySelector(a.hash))")
        assert len(failed := page.locator(".missing").all_inner_texts()) == missing, failed
        assert not complaints
        return page.locator(".reply").all_inner_texts()

    return read


def figure(page, anchor):
    return page.locator(f"#{anchor}").inner_text()


def table(page, anchor):
    rows = page.locator(f"#{anchor} tbody tr:visible").all()
    return [row.locator("th, td").all_inner_texts() for row in rows]


def put_plates(bench, name, look, seeds):
    for seed in seeds:
        bench.put(f"labelled/{name}/{seed}.jpg", encoded(draw_look(seed, look, 256, 192).rgb))


def test_a_report_names_alike_classes_and_its_advice_can_be_followed(
    embedded, read, page, tmp_path
):
    embedded.configure(ON)
    put_plates(embedded, MARKUP, LOOKS[0], range(24))
    put_plates(embedded, TWIN, replace(LOOKS[0], radius=0.072), range(100, 124))
    put_plates(embedded, "streak", LOOKS[2], range(200, 214))
    put_plates(embedded, "rare", LOOKS[3], range(300, 311))
    account = embedded.retrain()
    promoted, standing, _, steps = read(embedded)
    assert "Yes. dinov2-probe-v1 is now in use." in promoted
    score = embedded.one("SELECT macro_f1 FROM model_scores WHERE task = 'classify'")
    assert f"{score:.3f}" in standing
    assert "look alike" in steps
    entangled = [row for row in table(page, "model-0-entangled-classes") if "Likeness" in row[4]]
    assert [set(row[:2]) for row in entangled] == [{MARKUP, TWIN}]
    assert "No held-out plate was used" in figure(page, "model-0-entangled-classes")
    for row in table(page, "model-0-what-it-takes-for-what"):
        assert sum(int(cell or 0) for cell in row[1:-1]) == pytest.approx(100, abs=2)
    assert page.locator("#model-0-how-it-groups-the-plates svg[role=img]").count() == 4
    key = newest_report(embedded.lab, "classify")
    assert key in account.text()
    assert "](data:image/png;base64," in account.markdown()

    idle = subprocess.check_output([sys.executable, "-c", IDLE_NIGHT], text=True)
    assert f"The last report still holds: {key}" in idle
    assert idle.endswith("set()\n")
    assert embedded.keys("reports/retrains") == [key]

    advice = page.locator("#model-0 pre").inner_text()
    (merged,) = tomllib.loads(advice)["merge_classes"]
    embedded.configure(ON, QUICK_PROBE + advice)
    put_plates(embedded, "red", LOOKS[1], range(400, 408))
    embedded.retrain()
    promoted, standing, changes, _ = read(embedded)
    assert "It knows 1 class more" in promoted
    assert re.search(r"Better by .*Old champion.*New champion", standing, re.DOTALL)
    assert re.search(r"Better\s+red\s+\+", changes)
    assert merged in figure(page, "duel-class-by-class")
    assert merged in figure(page, "model-1-where-it-looks")  # worked out before the merge
    assert "labelled/red/" in figure(page, "duel-plates-that-it-fixed")
    assert "labelled/red/" not in figure(page, "duel-plates-that-it-broke")
    assert page.locator("#duel-the-macro-f1-over-the-nights img").count() == 1


def test_every_kind_of_model_has_its_figures_or_says_why_not(embedded, read, page):
    embedded.configure(ON, QUICK_PROBE + NETWORKS)
    embedded.upload("labelled", cream=13, red=13)
    embedded.retrain("dinov2-probe", "convnext-small", "convnext-small-svm", "ensemble", "broken")
    assert "broken failed" in read(embedded)[3]
    assert len(table(page, "scores-their-scores")) == 4
    drawn = {}
    for model in page.locator("details").all():
        name = re.sub(r"-v\d.*", "", model.locator("summary").inner_text())
        kinds = ("[id$=curves] img", "[id$=stage] img", "svg[role=img]")
        drawn[name] = [model.locator(kind).count() for kind in kinds]
    assert drawn == {
        "dinov2-probe": [0, 1, 4],
        "convnext-small": [2, 1, 4],
        "convnext-small-svm": [0, 1, 4],
        "ensemble": [0, 0, 2],
    }
    assert "held-out plates as well as the" in figure(page, "model-1-entangled-classes")

    account = embedded.retrain("broken")
    assert account.failed
    assert "Every candidate failed" in read(embedded)[0]
    assert page.locator("details").count() == 1
    assert "dinov2-probe" in page.locator("summary").inner_text()
    assert "Not checked" in figure(page, "plates-likely-wrong-labels")


def test_a_model_that_reads_the_writing_is_warned_of_until_it_goes(embedded, read, page):
    embedded.configure(ON)
    for seed, kind in np.ndindex(20, 2):
        plate = draw_inscribed(seed, kind, 320, 240)
        embedded.put(f"labelled/{plate.label}/{seed}.jpg", encoded(plate.rgb, quality=92))
    assert "reading the writing" in " ".join(embedded.retrain().to_tell)
    read(embedded)
    assert "reading the writing" in page.locator("main > .warning").inner_text()
    again = embedded.retrain()
    assert ("reading the writing" in again.verdict, again.to_tell) == (True, [])


def test_a_failing_figure_or_page_does_not_fail_the_night(embedded, read, page, monkeypatch):
    embedded.configure(ON)
    embedded.upload("labelled", cream=2)
    embedded.put("labelled/cream/bad.jpg", b"no photo")
    monkeypatch.setattr(plates, "preparation", lambda night: 1 / 0)
    with monkeypatch.context() as patch:
        patch.setattr(render, "render", lambda *_: [][0])
        account = embedded.retrain()
    assert not account.failed
    assert "The report was not written. Unexpected IndexError" in account.verdict

    assert "From photo to model" in embedded.retrain().notes[-1]
    promoted, _, _, steps = read(embedded, missing=1)
    assert "Nothing could be trained. All labels are cream" in promoted
    assert "problems with 1 file" in steps
    assert "division by zero" in figure(page, "plates-from-photo-to-model")
    assert "labelled/cream/bad.jpg" in figure(page, "plates-files-with-problems")


def test_the_command_saves_or_opens_the_report_and_needs_no_browser(served, tmp_path):
    assert "setting `report`" in petri("report", fails=True)
    served.configure(ON)
    served.retrain()
    (key,) = served.keys("reports/retrains")
    petri("report", "--out", tmp_path / "new" / "a.html")
    assert (tmp_path / "new" / "a.html").read_bytes() == served.lab.bucket.read(key)
    assert "no browser here" in petri("report", BROWSER="", DISPLAY="", WAYLAND_DISPLAY="")
    assert "Opened" in petri("report", BROWSER="true")


def test_a_dish_finder_shows_its_worst_outlines_first(embedded, read, page):
    embedded.configure(ON + "[dish]\nstart = 'yaml'\nsize = 64\ndrawn_plates = 0\nepochs = 1")
    for seed in range(10):
        plate = draw_plate(seed, 0, width=256, height=192)
        shape = {"label": "dish", "shape_type": "polygon", "points": plate.outline.tolist()}
        outline = {"imagePath": f"{seed}.jpg", "imageWidth": 256, "imageHeight": 192}
        embedded.put(f"outlines/{seed}.jpg", encoded(plate.rgb))
        embedded.put(f"outlines/{seed}.json", json.dumps(outline | {"shapes": [shape]}))
    embedded.retrain(task="dish")
    promoted, standing, changes, _ = read(embedded, "dish")
    assert "No. geometric-1 stays in use." in promoted
    assert "Worse by" in standing
    assert "0 better, 2 worse" in changes
    shown = re.findall(r"Overlap (\S+)", figure(page, "model-1-its-worst-outlines"))
    assert 0.8 < float(shown[0]) < float(shown[1])


def test_a_counter_shows_its_counts_and_microbianet_its_segments(embedded, read, page):
    embedded.configure(ON + "[count]\nmicrobianet_epochs = 1")
    counts = {}
    for seed in range(3):
        plate = draw_plate(seed, 0)
        counts[f"colonies/{seed}.jpg"] = len(plate.colonies)
        embedded.put(f"colonies/{seed}.jpg", encoded(plate.rgb))
        embedded.put(f"colonies/{seed}.txt", yolo(plate.colonies, (640, 480)))
    account = embedded.retrain("microbianet", task="count")
    assert "Colonies off on average" in read(embedded, "count")[1]
    assert "The counts of microbianet" in account.markdown()
    for place in (0, 1):
        worst = figure(page, f"model-{place}-its-worst-counts")
        ((count, key),) = re.findall(r"Your count (\d+).*?(colonies/\S+)", worst, re.DOTALL)
        assert counts[key] == int(count)
    assert table(page, "model-0-segments-what-it-takes-for-what")
    assert page.locator("#model-0-how-it-groups-the-segments svg[role=img]").count() == 4
