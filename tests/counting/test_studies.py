"""The studies' splits and figures, and one whole run on a few drawn clusters."""

import json
from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from petri_core.counting.cardinality import CLASSES
from petri_core.counting.cardinality_course import STUDIED
from petri_core.counting.segments import Segments
from petri_core.counting.studies import balanced, run_studies, split
from petri_core.counting.study_rows import score, summarise
from petri_core.errors import PetriError
from petri_core.synthetic.clusters import PAPER_SIZES, draw_clusters


def blank(colonies, plates=None):
    images = np.broadcast_to(np.uint8(0), (len(colonies), 128, 128, 3))
    return Segments(images, np.array(colonies), plates)


MICROBIA = blank(np.repeat(np.arange(7), PAPER_SIZES))


def test_a_split_of_the_papers_classes_has_the_sizes_of_its_table_2():
    training, validation, test = parts = split(MICROBIA, seed=1)

    sizes = [np.bincount(MICROBIA.classes[rows]) for rows in parts]
    assert sizes[0] == pytest.approx([757, 8571, 3265, 2180, 1102, 571, 604], abs=1)
    assert sizes[1] == pytest.approx([252, 2857, 1089, 727, 367, 191, 201], abs=1)
    assert sorted([*training, *validation, *test]) == list(range(28418))
    assert np.array_equal(split(MICROBIA, seed=1)[1], validation)
    assert np.isin(split(MICROBIA, seed=2)[1], validation).mean() < 0.3


def test_no_plate_is_in_two_parts():
    plates = np.arange(200) // 20 * 7
    parts = split(blank(np.arange(200) % 3, plates), seed=1)

    assert [len(set(plates[rows])) for rows in parts] == [6, 2, 2]


def test_too_few_plates_are_split_by_segment():
    parts = split(blank(np.arange(20) % 2, np.arange(20) // 10), seed=1)

    assert [len(rows) for rows in parts] == [12, 4, 4]


def test_balancing_keeps_as_many_of_each_class_as_the_rarest_has():
    training = split(MICROBIA, seed=1)[0]

    one, other = (balanced(MICROBIA.classes, training, seed) for seed in (1, 2))

    assert np.bincount(MICROBIA.classes[one]) == pytest.approx([571] * 7, abs=1)
    assert len(set(one)) == len(one)
    assert set(other) != set(one) < set(training)


def test_the_figures_are_scikit_learns():
    truth, answers = [0, 1, 1, 1, 2, 2, 3, 3, 6], [1, 1, 1, 1, 2, 3, 2, 5, 5]

    row = score(
        "baseline", 1, "test", 1, CLASSES, confusion_matrix(truth, answers, labels=range(7))
    )

    expected = precision_recall_fscore_support(truth, answers, average="weighted", zero_division=0)
    assert (row.precision, row.recall, row.f1) == pytest.approx(expected[:3])
    assert (row.accuracy, row.neighbouring) == pytest.approx((4 / 9, 3 / 5))


def test_drawn_clusters_have_the_papers_shares_and_grow_with_their_count():
    drawn = draw_clusters(200, seed=3)

    assert np.bincount(drawn.colonies) == pytest.approx(np.divide(PAPER_SIZES, 142.09), abs=1)
    assert np.array_equal(draw_clusters(5, seed=3).images, draw_clusters(5, seed=3).images)
    spans = drawn.images.any(axis=(1, 3)).sum(axis=1)
    assert spans[drawn.colonies > 3].mean() > 1.15 * spans[drawn.colonies == 1].mean()


def test_the_studies_run_on_a_handful_of_segments_with_classes_missing():
    segments = replace(draw_clusters(10, seed=0), colonies=np.array([1] * 5 + [3, 3, 4, 4, 9]))

    rows = run_studies(segments, epochs=1, seeds=1, recipe=replace(STUDIED, batch_size=6))

    stored = [SimpleNamespace(**row) for row in json.loads(json.dumps(list(map(asdict, rows))))]
    training = {row.study: row for row in stored if row.part == "training"}
    assert {study: (row.segments, len(row.classes)) for study, row in training.items()} == {
        "baseline": (6, 7),
        "balanced": (4, 7),
        "merged": (6, 4),
        "converted": (6, 4),
    }
    seven, four = (np.array(training[study].confusion) for study in ("baseline", "converted"))
    assert (four[3, 3], four[1, 3]) == (seven[3:, 3:].sum(), seven[1, 3:].sum())
    assert [summary.paper_f1 for summary in summarise(rows)] == [0.82, 0.76, 0.92, 0.91]


@pytest.mark.parametrize("colonies", [[1, 2, 3], [1] * 9])
def test_a_set_with_nothing_to_study_is_refused(colonies):
    with pytest.raises(PetriError, match="at least 5 segments"):
        run_studies(blank(colonies))
