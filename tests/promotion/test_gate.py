from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from petri_core.promotion.gate import Answers, HeldOut, judge, judge_first, judge_mean
from petri_core.promotion.metrics import macro_f1, plate_weights
from petri_core.promotion.rules import GateRules
from petri_core.tasks import METRICS

RULES = GateRules()


def duel(truth, challenger, champion, rules=RULES, plates=None):
    """Each letter is a photo. A model knows the classes that it answers."""
    held_out = HeldOut(list(truth), list(plates or map(str, range(len(truth)))))
    answers = (Answers(list(said), set(said)) for said in (challenger, champion))
    return judge(held_out, *answers, rules)


photos = st.lists(
    st.tuples(*[st.sampled_from("abc")] * 3, st.sampled_from("1234567")), min_size=1, max_size=14
)


@given(photos)
def test_macro_f1_is_scikit_learns_over_the_classes_present(rows):
    truth, said, _, plates = zip(*rows, strict=True)
    weights = plate_weights(plates)
    expected = f1_score(
        truth, said, labels=sorted(set(truth)), average="macro", sample_weight=weights
    )
    assert macro_f1(truth, said, weights) == pytest.approx(expected)


@given(photos)
def test_p_is_the_share_of_all_swaps_by_plate_that_do_as_well(rows):
    truth, ours, theirs, plates = map(np.array, zip(*rows, strict=True))
    weights, names = plate_weights(plates.tolist()), sorted(set(plates))
    gains = []
    for swaps in product([False, True], repeat=len(names)):
        swap = np.array([swaps[names.index(plate)] for plate in plates])
        pair = np.where(swap, theirs, ours), np.where(swap, ours, theirs)
        gains.append(macro_f1(truth, pair[0], weights) - macro_f1(truth, pair[1], weights))
    gains = np.array(gains) * (1 if gains[0] >= 0 else -1)
    verdict = duel(truth, ours, theirs, plates=plates.tolist())
    assert verdict.numbers["p"] == pytest.approx(np.mean(gains >= gains[0] - 1e-9))


@given(photos, st.floats(0.01, 1))
def test_a_lower_score_never_wins(rows, max_p):
    truth, ours, theirs, plates = zip(*rows, strict=True)
    verdict = duel(truth, ours, theirs, GateRules(max_p=max_p), plates)
    assert not verdict.wins or verdict.numbers["challenger"] >= verdict.numbers["champion"] - 1e-9


def test_a_tie_does_not_win_even_where_higher_wins():
    assert not duel("aabb", "abbb", "aaab", GateRules(max_p=1)).wins


def test_a_gain_counts_once_luck_is_unlikely():
    truth = "a" * 6 + "b" * 6
    assert not duel(truth, truth, "b" * 2 + truth[2:]).wins
    assert duel(truth, truth, "b" * 3 + truth[3:]).wins
    assert duel(truth, truth, "b" + truth[1:], GateRules(max_p=1)).wins


def test_many_photos_of_one_plate_are_one_piece_of_evidence():
    truth = "a" * 12 + "bb"
    verdict = duel(truth, truth, "b" * 10 + truth[10:], plates="1111111111" + "2345")
    assert (verdict.wins, verdict.numbers["p"]) == (False, 0.5)


def test_a_new_class_needs_no_significant_gain():
    verdict = duel("aaabbbn", "aaabbbn", "aaabbba")
    assert verdict.wins
    assert verdict.numbers["p"] > RULES.max_p


def test_a_new_class_does_not_carry_a_worse_model_in():
    old = "a" * 9 + "b" * 9
    verdict = duel(old + "n" * 9, "bbbb" + old[4:] + "n" * 9, old + "a" * 9)
    assert verdict.numbers["challenger"] > verdict.numbers["champion"]
    assert verdict.numbers["p"] <= RULES.max_p
    assert not verdict.wins
    assert "worse on the classes that both know" in verdict.reason


def test_a_look_alike_new_class_gets_in_although_a_few_old_plates_are_taken_for_it():
    truth = "a" * 40 + "b" * 40 + "n" * 40
    assert duel(truth, "nnnnn" + truth[5:], truth.replace("n", "a")).wins


def test_a_new_class_may_not_swallow_an_old_one():
    truth = "a" * 9 + "b" * 9 + "nnnooo"
    verdict = duel(truth, "n" * 6 + truth[6:], truth[:18] + "aaabbb")
    assert (verdict.wins, verdict.refused) == (False, True)


def test_a_new_class_with_no_held_out_plate_earns_nothing():
    held_out = HeldOut(list("aabb"), list("1234"))
    assert not judge(held_out, Answers([*"aabb"], "abn"), Answers([*"aabb"], "ab"), RULES).wins


@pytest.mark.parametrize(("plates", "refused"), [(9, False), (10, True)])
def test_a_well_measured_class_may_not_collapse(plates, refused):
    truth = "a" * plates + "b" * 40 + "c" * 40 + "d" * 40
    challenger = "b" * 5 + truth[5:]
    champion = "a" * plates + "bcd" * 40
    verdict = duel(truth, challenger, champion)
    assert (verdict.refused, verdict.wins) == (refused, not refused)


@pytest.mark.parametrize(
    ("truth", "said", "wins"),
    [("ab", "ab", False), ("aabb", "aabb", True), ("a" * 30 + "bb", "a" * 32, False)],
)
def test_a_first_champion_has_to_beat_shuffled_labels(truth, said, wins):
    verdict = judge_first(
        HeldOut(list(truth), list(map(str, range(len(truth))))), Answers(list(said), "ab"), RULES
    )
    assert verdict.wins == wins
    assert wins or "More labelled plates" in verdict.reason


def test_two_plates_photographed_often_make_no_first_champion():
    truth = list("a" * 9 + "b" * 4)
    assert not judge_first(HeldOut(truth, truth), Answers(truth, "ab"), RULES).wins


def test_an_equally_good_challenger_wins_about_as_often_as_p_allows():
    random, wins = np.random.default_rng(0), 0
    for _ in range(200):
        truth = random.choice(list("abcd"), 60, p=[0.5, 0.3, 0.15, 0.05])
        ours, theirs = np.where(
            random.random((2, 60)) < 0.7, truth, random.choice(list("abcd"), (2, 60))
        )
        held_out = HeldOut(truth.tolist(), list(map(str, range(60))))
        wins += judge(held_out, Answers(ours, "abcd"), Answers(theirs, "abcd"), RULES).wins
    assert 0.1 < wins / 200 < 0.27


def test_a_dish_finder_wins_by_its_mean_overlap():
    assert judge_mean(METRICS["dish"], [*"123"], [0.9] * 3, [0.8] * 3, RULES).wins
    assert not judge_mean(METRICS["dish"], [*"112"], [0.9] * 3, [0.8] * 3, RULES).wins
    assert not judge_mean(METRICS["dish"], [*"123"], [0.8] * 3, [0.9] * 3, RULES).wins
