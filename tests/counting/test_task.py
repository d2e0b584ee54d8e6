"""Counting as the third task: from a fresh install to a lab's own champion, and back."""

import io
import json
from functools import cache

import numpy as np
import openpyxl
import pytest
from PIL import Image

from petri_core.counting.counts import count_error
from petri_core.errors import PetriError
from petri_core.promotion import registry
from petri_core.promotion.evaluation import reproduces
from petri_core.promotion.gate import judge_mean
from petri_core.promotion.rules import GateRules
from petri_core.scoring import local_counts
from petri_core.synthetic.spread.plates import draw_spread
from petri_core.tasks import METRICS
from tests.support.bench import encoded, petri, petri_json
from tests.support.colonies import yolo
from tests.support.photos import turned

SIDE = 480
COUNTING = "count_colonies = true\njoin_same_dishes = false\n"


@cache
def plate(seed, colonies):
    return draw_spread(seed, colonies, side=SIDE, size=0.03, clean=True)


def jpeg(seed, colonies):
    return encoded(plate(seed, colonies).rgb, quality=92)


def counts(bench):
    return {row.object_key[11:]: row for row in bench.sql("SELECT * FROM colony_counts")}


def test_a_fresh_install_counts_photos_and_marks_what_it_counted(home, tmp_path):
    (folder := tmp_path / "plates").mkdir()
    files = {"a.jpg": jpeg(1, 25), "b.jpg": turned(plate(1, 25).rgb, 6, "JPEG")}
    files |= {"empty.jpg": jpeg(2, 0), "lawn.jpg": jpeg(3, None), "torn.jpg": jpeg(1, 25)[:900]}
    for name, data in (files | {"a.txt": b"", "counts.csv": b"file,count"}).items():
        (folder / name).write_bytes(data)
    rows = petri_json("count", folder, "--overlay", folder)
    assert [row["file"] for row in rows] == [str(folder / name) for name in files]
    a, b, empty, lawn, torn = rows
    assert a["count"] == pytest.approx(25, abs=1)
    assert b["count"] == pytest.approx(25, abs=1)
    assert (empty["count"], empty["too_many"]) == (0, False)
    assert (lawn["count"], lawn["too_many"], lawn["problem"]) == (None, True, None)
    assert (torn["count"], torn["too_many"], "damaged" in torn["problem"]) == (None, None, True)

    assert (folder / "a.jpg").read_bytes() == files["a.jpg"]
    blue = [
        (np.abs(np.asarray(Image.open(row["overlay"]), int) - (86, 180, 233)).sum(2) < 90).sum()
        for row in (a, empty)
    ]
    assert blue[0] > 25 * 20 > blue[1]


def test_one_setting_counts_every_plate_and_staff_can_review_the_doubtful(bench):
    for name, colonies in {"few": 12, "none": 0, "lawn": None}.items():
        bench.put(f"unlabelled/{name}.jpg", jpeg(4, colonies))
    bench.put("unlabelled/=bench.png", encoded(np.full((200, 300, 3), 90, np.uint8), "PNG"))
    bench.score()
    assert not counts(bench)

    bench.configure(COUNTING)
    assert "starter-1 counted the colonies on 4 photos" in bench.score().headline
    rows = counts(bench)
    assert rows["few.jpg"].colony_count == pytest.approx(12, abs=1)
    assert (rows["none.jpg"].colony_count, rows["none.jpg"].too_many) == (0, False)
    assert (rows["lawn.jpg"].colony_count, rows["lawn.jpg"].too_many) == (None, True)
    assert not rows["few.jpg"].needs_review
    assert "no_dish" in rows["=bench.png"].review_reason
    assert bench.score().idle
    assert counts(bench) == rows

    (key,) = (key for key in bench.keys("reports/counts") if key.endswith(".xlsx"))
    book = openpyxl.load_workbook(io.BytesIO(bench.lab.bucket.read(key)))
    header, doubtful, *_ = book.active.iter_rows()
    cells = {title.value: cell for title, cell in zip(header, doubtful, strict=True)}
    assert bench.lab.bucket.read(cells["picture"].value)
    cells["count"].value = 3
    book.save(filled := io.BytesIO())
    bench.put("colonies/reviewed.xlsx", filled.getvalue())
    bench.score()
    assert {name: row.confirmed_count for name, row in counts(bench).items()} == dict.fromkeys(
        rows
    ) | {"=bench.png": 3}
    assert "starter-1 has a mean absolute error of 3.000" in bench.retrain(task="count").headline


def add_marked(bench, plates):
    """This lab's plates carry beads, which look like colonies. It marks only one in twelve."""
    for seed in range(plates):
        drawn = plate(100 + seed, 24)
        bench.put(f"colonies/{seed}.jpg", encoded(drawn.rgb, quality=92))
        bench.put(f"colonies/{seed}.txt", yolo(drawn.colonies[:2], (SIDE, SIDE)))


def test_a_labs_marks_make_a_new_champion_and_a_rollback_takes_its_counts_back(embedded):
    bench = embedded
    bench.configure(
        f"{COUNTING}[count]\ndensity_steps = 40\nmicrobianet_epochs = 1\n[gate]\nmax_p = 1"
    )
    add_marked(bench, 14)
    for name in ("kept", "cleared"):
        bench.put(f"unlabelled/{name}.jpg", jpeg(len(name), 20))
    bench.score()
    account = bench.retrain(task="count")
    assert "density-v1 is the new champion. Mean absolute error" in account.headline, account.text()
    scores = dict(bench.sql("SELECT model_name, value FROM model_scores"))
    assert scores["density"] < scores["starter"]
    assert {row.model_version for row in counts(bench).values()} == {"density-v1"}
    assert "nothing was trained" in bench.retrain(task="count").headline

    bench.delete("unlabelled/cleared.jpg")
    registry.rollback(bench.lab, "count", by="test")
    assert "unlabelled/cleared.jpg are gone" in bench.score().to_tell[0]
    rows = counts(bench)
    assert rows["kept.jpg"].model_version == "starter-1"
    assert (rows["cleared.jpg"].needs_review, rows["cleared.jpg"].in_bucket) == (True, False)

    assert "microbianet-v2 was not promoted" in bench.retrain("microbianet", task="count").headline
    assert reproduces(bench.lab, registry.find_model(bench.lab, "microbianet-v2"))


def test_only_a_counter_can_be_asked_to_count(embedded, tmp_path):
    (tmp_path / "a.jpg").write_bytes(jpeg(1, 25))
    with pytest.raises(PetriError, match="geometric-1 is a dish finder"):
        list(local_counts.count(embedded.lab, [tmp_path], None, "geometric-1"))


def test_the_studies_run_on_a_folder_of_real_segments(home, real_plates):
    said = petri("study", real_plates / "microbia-segments", "--epochs=1", "--seeds=1", "--json")
    rows = [row for row in json.loads(said) if row["study"] == "baseline"]
    assert sum(row["segments"] for row in rows) == 62
    assert not home.exists()


def test_a_wrong_too_many_costs_the_whole_count_and_the_lower_error_wins():
    assert [count_error(80, 77), count_error(80, None), count_error(None, None)] == [3, 80, 0]
    assert count_error(None, 0) == count_error(None, 250) == 300
    plates, low, high = list("abcdef"), [1, 0, 2, 1, 0, 1], [4, 3, 9, 2, 5, 7]
    better = judge_mean(METRICS["count"], plates, low, high, GateRules())
    assert better.wins
    assert "0.833 against the champion's 5.000" in better.reason
    assert not judge_mean(METRICS["count"], plates, high, low, GateRules()).wins
