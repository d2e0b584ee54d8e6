from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import pytest

from petri_core.candidates.orders import Candidate
from petri_core.promotion import registry
from petri_core.promotion.comparison import compare, promote_winner
from petri_core.storage.tables import Decision


@pytest.fixture
def three_models(bench):
    """v1 is the champion. v2 and v3 each know a class more, and would beat it."""
    bench.upload("labelled", cream=8, red=8)
    bench.retrain()
    registry.set_pin(bench.lab, "classify", True, by="test")
    for plates in (8, 1):
        bench.upload("labelled", streak=plates)
        bench.retrain()
    registry.set_pin(bench.lab, "classify", False, by="test")
    return bench


def test_of_two_racing_promoters_one_wins_and_a_reader_always_sees_one_champion(three_models):
    lab, barrier, done = three_models.lab, Barrier(2), Event()
    versions = {f"dinov2-probe-v{number}" for number in (1, 2, 3)}

    def promote(before, version):
        barrier.wait()
        decision = Decision(action="promoted", version=version, reason="", decided_by="gate")
        return registry.settle(lab, before, decision)

    def read():
        seen = set()
        while not done.is_set():
            seen.add(three_models.one("SELECT COUNT(*) FROM model_scores WHERE is_champion"))
        return seen

    with ThreadPoolExecutor(3) as pool:
        reader = pool.submit(read)
        try:
            for _ in range(20):
                before = registry.reign(lab, "classify")
                rivals = sorted(versions - {before.version})
                won = list(pool.map(promote, [before] * 2, rivals))
                assert sorted(won) == [False, True]
                assert three_models.champion() == rivals[won.index(True)]
        finally:
            done.set()
    assert reader.result() == {1}
    promotions = [row for row in three_models.decisions() if row.action == "promoted"]
    assert [row.previous_version for row in promotions[1:]] == [
        r.model_version for r in promotions[:-1]
    ]


def test_a_pin_during_the_comparison_stops_the_promotion(three_models):
    lab = three_models.lab
    challenger = Candidate("dinov2-probe", registry.find_model(lab, "dinov2-probe-v3"))
    comparison = compare(lab, three_models.freeze(), [challenger])
    assert comparison.decision.action == "promoted"
    registry.set_pin(lab, "classify", True, by="test")
    promote_winner(lab, comparison)
    assert three_models.champion() == "dinov2-probe-v1"
    assert "changed or pinned while" in three_models.decisions()[-1].reason
