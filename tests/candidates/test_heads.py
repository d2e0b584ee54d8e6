import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from petri_core.candidates.ensemble import fit_ensemble
from petri_core.candidates.job import Job
from petri_core.intake.snapshot import Example
from petri_core.models import frozen, heads
from petri_core.models.bundle import Bundle, Finder, Manifest
from petri_core.promotion.metrics import plate_weights
from petri_core.scoring.classifier import softmax
from petri_core.training import linear
from petri_core.training.calibration import fit_temperature
from petri_core.training.svm import svm_tensors


def blobs(sizes, width, gap, seed=0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(labels), width))
    return noise + gap * np.eye(width)[labels], labels


@pytest.mark.parametrize("width", [6, 60])
def test_left_out_scores_are_those_of_a_refit_without_the_plate(width):
    x, labels = blobs([14, 8, 5], width, 2)
    plates = np.array([*map(str, range(20)), "0", "0", "14", "a", "a", "b", "c"])
    weights, targets = plate_weights(plates.tolist()), np.eye(3)[labels]
    weights /= weights.sum()
    path = linear._ridge_path(x, targets, weights, linear._shared_plates(plates))
    scaled = x / (x.std(axis=0) + 1e-3 * x.std(axis=0).mean()) / np.sqrt(width)
    for penalty, fit in zip(linear.PENALTIES, path, strict=True):
        whole = Ridge(penalty).fit(scaled, targets, weights)
        assert x @ fit.weight + fit.bias == pytest.approx(whole.predict(scaled), abs=1e-6)
        for plate in ("0", "3", "a"):
            out = plates == plate
            refit = Ridge(penalty).fit(scaled[~out], targets[~out], weights[~out])
            assert fit.left_out[out] == pytest.approx(refit.predict(scaled[out]), abs=1e-5)


def test_the_linear_head_finds_the_telling_group_and_the_rare_class():
    x, labels = blobs([200, 10], 300, 4)
    head = linear.fit_linear(x, [4, 296], labels, list(map(str, range(210))), 2)
    unseen, truth = blobs([200, 200], 300, 4, seed=1)
    said = (unseen @ head.weight + head.bias).argmax(axis=1)
    assert (said == truth)[truth == 1].mean() > 0.9
    assert (said == truth).mean() > 0.93


def test_calibration_brings_confidence_to_accuracy():
    scores, labels = blobs([500] * 3, 3, 1.5)
    confident = softmax(9 * scores / fit_temperature(9 * scores, labels, np.ones(1500)))
    assert confident.max(axis=1).mean() == pytest.approx(
        (scores.argmax(1) == labels).mean(), abs=0.02
    )


def test_four_right_answers_do_not_make_a_model_certain():
    scores, labels = 30 * np.eye(2)[[0, 1, 0, 1]], np.array([0, 1, 0, 1])
    assert softmax(scores / fit_temperature(scores, labels, np.ones(4))).max() < 0.85


@pytest.mark.parametrize("sizes", [[30, 8], [30, 20, 8, 5]])
@pytest.mark.parametrize("gamma", ["scale", 1e-3])
def test_the_stored_svm_decides_as_scikit_learns_does(sizes, gamma, monkeypatch):
    monkeypatch.setattr(heads, "VOTE_SOFTNESS", 1e-9)
    x, labels = blobs(sizes, 12, 2)
    unseen, _ = blobs(sizes, 12, 2, seed=1)
    theirs = make_pipeline(StandardScaler(), SVC(C=5, gamma=gamma, class_weight="balanced"))
    theirs.fit(x, labels)
    scores = heads.svm_scores(
        svm_tensors(x[:, None], labels, np.ones(len(x)), 5, gamma), unseen[:, None]
    )
    if len(sizes) > 2:
        assert scores == pytest.approx(theirs.decision_function(unseen), abs=2e-3)
    else:
        assert scores.argmax(axis=1).tolist() == theirs.predict(unseen).tolist()


def test_pooling_ignores_which_way_the_dish_is_turned_but_not_a_lean():
    maps = torch.rand(1, 16, 16, 5, generator=torch.Generator().manual_seed(0)) / 4
    for turned in (maps.rot90(1, (1, 2)), maps.flip(1)):
        assert torch.allclose(frozen._lean(maps), frozen._lean(turned), atol=1e-6)
        assert torch.allclose(frozen._texture(maps), frozen._texture(turned), atol=1e-6)
    ramp = torch.linspace(0, 1, 16).view(1, 1, 16, 1)
    assert frozen._lean(maps + ramp).min() > frozen._lean(maps).max()


def test_the_ensemble_takes_the_candidates_that_help_on_validation():
    examples = [Example(str(n), "ab"[n % 2], str(n), "validation") for n in range(4)]

    def candidate(*chances_of_the_truth):
        rows = {str(n): [p, 1 - p][:: 1 - n % 2 * 2] for n, p in enumerate(chances_of_the_truth)}
        finder = Finder(version="geometric-1")
        return Bundle(Manifest(task="classify", finder=finder, proof=rows, validation=rows), None)

    sources = {
        "poor": candidate(0.1, 0.1, 0.1, 0.6),
        "one": candidate(0.9, 0.9, 0.9, 0.4),
        "other": candidate(0.4, 0.9, 0.9, 0.9),
    }
    job = Job(settings=None, photos=None, finder=sources["one"], examples=examples, sources=sources)
    training = fit_ensemble(job).manifest.training
    assert training == {"validation_score": 1, "used": ["one", "other"]}
