from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

from petri_core.checks.drift import colour_has_moved, grown_class
from petri_core.intake.add import add_files
from petri_core.scoring import local
from petri_core.scoring.trust import interval, measure_trust, plates_to_show, threshold
from petri_core.synthetic.oddities import draw_blank, draw_mixed
from tests.support.bench import encoded
from tests.support.proteus import proteus_folders


def answers(random, plates):
    """From a calibrated model that is right about 80% of the time."""
    confidence = 0.5 + 0.5 * random.beta(0.7, 0.45, plates)
    return np.column_stack([confidence, 1 - confidence]), (random.random(plates) > confidence) * 1


def threshold_for(probabilities, labels, weights=1.0):
    trust = measure_trust(probabilities, labels, np.full(len(labels), weights), ["a", "b"])
    return threshold(trust.evidence, 0.95)


def test_the_bounds_are_clopper_and_pearsons():
    assert interval(45, 50) == pytest.approx(binomtest(45, 50).proportion_ci(0.9))


def test_unreviewed_answers_reach_the_wanted_accuracy_in_at_least_nine_labs_of_ten():
    random = np.random.default_rng(0)
    confidence = answers(random, 100_000)[0][:, 0]
    found = [threshold_for(*answers(random, 800)) for _ in range(200)]
    reached = [
        enough is None or confidence[confidence >= enough].mean() >= 0.95 for enough in found
    ]
    assert np.mean(reached) >= 0.9
    assert (
        np.mean([enough is not None and np.mean(confidence >= enough) > 0.2 for enough in found])
        > 0.8
    )


def test_too_few_plates_show_nothing_however_many_photos_they_have():
    def all_right(photos):
        return np.tile([0.99, 0.01], (photos, 1)), np.zeros(photos, int)

    assert plates_to_show(0.95) == 59
    assert threshold_for(*all_right(58)) is None
    assert threshold_for(*all_right(59)) == 0.99
    assert threshold_for(*all_right(500), weights=0.1) is None


@pytest.mark.parametrize("plates", [20, 100])
def test_an_unchanged_class_mix_is_quiet_on_at_least_95_of_100_batches(plates):
    random, shares = np.random.default_rng(0), 0.72 ** np.arange(16)
    shares /= shares.sum()
    alarms = 0
    for _ in range(300):
        usual = dict(zip("abcdefghijklmnop", random.multinomial(200, shares).tolist(), strict=True))
        alarms += bool(grown_class(random.choice(list(usual), plates, p=shares).tolist(), usual))
    assert alarms <= 15


def test_a_shift_of_the_agars_colour_shows_and_a_shift_among_the_classes_media_does_not():
    random, media = np.random.default_rng(0), {"blood": (35, 50, 30), "straw": (70, 5, 30)}

    def plates(count, blood, shift=0):
        labels = random.choice(list(media), count, p=[blood, 1 - blood])
        return [(label, random.normal(media[label], 9) + shift) for label in labels]

    assert sum(colour_has_moved(plates(20, 0.9), plates(30, 0.5)) for _ in range(100)) <= 5
    assert colour_has_moved(plates(40, 0.5, (0, 15, 0)), plates(60, 0.5))


def test_empty_and_mixed_plates_go_to_review_and_most_pure_ones_do_not(embedded):
    embedded.configure("unreviewed_accuracy = 0.9", models="")
    embedded.upload("labelled", cream=25, red=25, streak=25)
    embedded.upload("unlabelled", cream=7, red=7, streak=7)
    for seed in range(12):
        embedded.put(f"unlabelled/empty/{seed}.jpg", encoded(draw_blank(seed, seed % 3, 320, 240)))
        mixed = draw_mixed(seed, seed % 3, (seed + 1) % 3, 320, 240)
        embedded.put(f"unlabelled/mixed/{seed}.jpg", encoded(mixed))
    assert "of the held-out plates" in embedded.retrain("dinov2-probe").text()
    reviewed = Counter(
        k.split("/")[1] for k, row in embedded.predictions().items() if row.needs_review
    )
    assert min(reviewed.pop("empty"), reviewed.pop("mixed")) >= 9
    assert reviewed.total() <= 5


def test_a_proteus_champion_knows_a_new_date_and_no_other_labs_plates(
    embedded, real_plates, tmp_path
):
    embedded.configure("unreviewed_accuracy = 0.95", models="")
    labelled, unlabelled = proteus_folders(real_plates, tmp_path)
    add_files(embedded.lab, "labelled", [labelled])
    assert "at least 59 plates that it did not fit" in embedded.retrain("dinov2-probe").text()

    def unfamiliar(*folders):
        return np.mean(
            ["unfamiliar" in row["review_reason"] for row in local.predict(embedded.lab, folders)]
        )

    assert unfamiliar(unlabelled) < 0.1
    assert unfamiliar(*real_plates.glob("raw-*")) >= 0.95
