import json
import tomllib
from dataclasses import asdict
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from petri_core.promotion.metrics import macro_f1
from petri_core.reports.account import Account, Chart
from petri_core.reports.page.facts import in_order
from petri_core.reports.page.ranges import macro_f1_range, mean_range
from petri_core.reports.page.shelf import newest_report, report_key
from petri_core.reports.page.tangles import merge_setting
from petri_core.reports.page.training import stage_norms
from petri_core.settings import Settings
from petri_core.storage.tables import now
from petri_core.upkeep.prune import prune


@pytest.mark.parametrize("sizes", [(5, 5), (250, 120, 60, 20, 8, 3, 1), (3,) * 40])
def test_the_likely_range_holds_the_true_score_about_nine_times_in_ten(sizes):
    random, classes = np.random.default_rng(0), len(sizes)

    def trial(times):
        truth = np.repeat(np.arange(classes), np.array(sizes) * times)
        said = np.where(random.random(len(truth)) < 0.85, truth, np.abs(truth - 1))
        return truth.tolist(), macro_f1(truth, said, np.ones(len(truth)))

    true_score, held = trial(200)[1], 0
    for _ in range(200):
        labels, score = trial(1)
        low, high = macro_f1_range(score, labels, range(len(labels)))
        held += low <= true_score <= high
        assert low <= score <= high < low + 0.6
    assert held >= 170


def test_more_photos_of_one_plate_do_not_narrow_a_range():
    plates = ["a", "b", "c"]
    assert mean_range([1, 2, 6], plates) == pytest.approx(mean_range([1, 2, 6] * 9, plates * 9))
    assert mean_range([1, 2], ["a", "a"]) is None
    assert macro_f1_range(1, "xy" * 9, "ab" * 9) == macro_f1_range(1, "xy", "ab")


@given(st.lists(st.text(min_size=1), min_size=2, max_size=4, unique=True))
def test_merging_advice_is_toml_whatever_the_names(names):
    (parts,) = tomllib.loads(merge_setting([names], {}))["merge_classes"].values()
    assert sorted(parts) == sorted(names)


def test_merging_advice_takes_in_the_merges_that_a_lab_has_already():
    merged = {"Coliform": ["E. coli", "Klebsiella"], "Yeast": ["Candida", "Pichia"]}
    advice = tomllib.loads(merge_setting([["Serratia", "Coliform"]], merged))
    assert Settings(**advice).merge_classes == {
        "Yeast": ["Candida", "Pichia"],
        "Coliform or Serratia": ["E. coli", "Klebsiella", "Serratia", "Coliform"],
    }


def test_grades_are_listed_by_their_numbers():
    assert in_order(["10mM", "Control", "2.5mM", "blank", "5mM"]) == [
        "2.5mM",
        "5mM",
        "10mM",
        "blank",
        "Control",
    ]


def test_filter_norms_come_from_four_depths_of_any_backbone():
    weights = {f"trunk.blocks.{n}.attn.qkv.weight": np.full((3, 4), n / 2) for n in range(12)}
    weights |= {"trunk.blocks.0.mlp.weight": np.ones((3, 4)), "trunk.norm.weight": np.ones(3)}
    assert np.array(stage_norms(weights)).tolist() == [[n] * 3 for n in (0, 3, 6, 9)]


def test_charts_reach_the_artifact_but_are_not_stored():
    account = Account("Done.")
    account.charts.append(Chart("A chart", "data:image/png;base64,AAAA", "Classes: <b>"))
    assert "![A chart](data:image/png;base64,AAAA)\n\nClasses: \\<b\\>" in account.markdown()
    stored = json.dumps(asdict(account))
    assert "AAAA" not in stored
    assert Account.from_dict(json.loads(stored)).markdown() == Account("Done.").markdown()


def test_old_reports_go_but_for_promotions_and_each_tasks_newest(embedded):
    def stored(task, days, promoted=False):
        key = report_key(task, now() - timedelta(days=days), promoted=promoted)
        embedded.put(key, "")
        return key

    stored("classify", 20), stored("dish", 90), embedded.put("system/reports/gone.json", "{}")
    embedded.put(note := "reports/retrains/notes.txt", "")
    kept = [stored("classify", 30, True), stored("classify", 3), stored("classify", 1)]
    kept += [stored("dish", 60), note]
    assert prune(embedded.lab).files == 3
    assert embedded.keys("reports") == kept
    assert newest_report(embedded.lab, "classify") == kept[2]
