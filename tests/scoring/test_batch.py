import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import delete, update

from petri_core.promotion import registry
from petri_core.scoring import backlog, batch, local
from petri_core.storage.tables import Feature, Upload, now
from petri_core.synthetic.plates import draw_empty_bench
from tests.support.bench import as_dict, encoded, photo
from tests.support.photos import SAME_PHOTO, upright


@pytest.fixture
def crowned(bench):
    bench.upload("labelled", cream=10, red=10)
    bench.retrain()
    return bench


def log(bench):
    return bench.sql("SELECT * FROM prediction_log ORDER BY id")


def second_champion(bench):
    bench.upload("labelled", streak=8)
    bench.retrain()
    assert bench.champion() == "dinov2-probe-v2"


def test_photos_wait_until_there_is_a_champion(bench):
    bench.upload("unlabelled", cream=2)
    assert "no champion yet" in bench.score().headline
    assert {row.status for row in bench.predictions().values()} == {"waiting"}
    assert bench.one("SELECT waiting_photos FROM service_health") == 2


def test_every_way_of_saving_a_photo_gets_the_same_answer_here_and_in_predict(crowned, tmp_path):
    for name, save in SAME_PHOTO.items():
        (tmp_path / name).write_bytes(save(upright()))
        crowned.put(f"unlabelled/boîte 1/培地+µ #2% {name}", save(upright()))
    crowned.score()
    stored = {key.split()[-1]: row for key, row in crowned.predictions().items()}
    assert [row.label for row in stored.values()] == ["red"] * len(SAME_PHOTO)
    rows = local.predict(crowned.lab, [tmp_path / name for name in SAME_PHOTO])
    for name, row in zip(SAME_PHOTO, rows, strict=True):
        assert row["probabilities"] == pytest.approx(as_dict(stored[name].probabilities), abs=0.01)


def test_each_reason_for_review_is_given_where_it_holds(crowned):
    crowned.put("unlabelled/bench.jpg", encoded(draw_empty_bench(1)))
    crowned.put("unlabelled/dark.jpg", encoded(upright() // 12))
    sure, strange = crowned.upload("unlabelled", red=1, swarm=1)
    crowned.score()
    rows = crowned.predictions()
    assert rows["unlabelled/bench.jpg"].needs_review
    assert "no_dish" in rows["unlabelled/bench.jpg"].review_reason
    assert "poor_photo" in rows["unlabelled/dark.jpg"].review_reason
    assert "unfamiliar" in rows[strange].review_reason
    assert (rows[sure].needs_review, rows[sure].review_reason) == (False, None)
    crowned.configure("unreviewed_accuracy = 0.95")
    assert "not yet shown to be accurate enough" in crowned.score(everything=True).headline
    assert crowned.predictions()[sure].review_reason == "unsure"


def test_each_key_is_scored_once_and_new_bytes_under_it_again(crowned):
    for key in ("unlabelled/a.jpg", "unlabelled/copy.jpg"):
        crowned.put(key, photo(1, 0))
    crowned.score()
    crowned.score()
    crowned.put("unlabelled/a.jpg", photo(1, 1))
    crowned.score()
    assert [(row.event, row.object_key[11:], row.label) for row in log(crowned)] == [
        ("scored", "a.jpg", "cream"),
        ("scored", "copy.jpg", "cream"),
        ("scored", "a.jpg", "red"),
    ]
    assert len(crowned.predictions()) == 2


def test_a_new_champion_scores_new_photos_first_then_young_unconfirmed_ones(crowned):
    old, confirmed, young = crowned.upload("unlabelled", streak=3)
    crowned.score()
    with crowned.lab.db.writing() as session:
        aged = update(Upload).where(Upload.key == old)
        session.execute(aged.values(first_seen_at=now() - timedelta(days=8)))
    crowned.sheet("labelled/labels.csv", {confirmed: "streak"})
    (new,) = crowned.upload("unlabelled", streak=1)
    second_champion(crowned)
    later = log(crowned)[3:]
    assert [(row.event, row.object_key) for row in later] == [
        ("confirmed", confirmed),
        ("scored", new),
        ("rescored", young),
    ]
    assert later[0].confirmed_label == crowned.predictions()[confirmed].confirmed_label == "streak"
    assert (later[2].previous_label, later[2].label) == (log(crowned)[2].label, "streak")


def test_a_batch_in_flight_during_a_rollback_is_scored_by_the_restored_champion(
    crowned, monkeypatch
):
    second_champion(crowned)
    crowned.upload("unlabelled", streak=2)
    score = batch._Scorer._score

    def before_a_rollback(scorer, hashes):
        results = score(scorer, hashes)
        if registry.reign(crowned.lab, "classify").version == "dinov2-probe-v2":
            registry.rollback(crowned.lab, "classify", by="test")
        return results

    monkeypatch.setattr(batch._Scorer, "_score", before_a_rollback)
    crowned.score()
    assert [row.model_version for row in log(crowned)] == ["dinov2-probe-v1"] * 2


def test_with_several_writers_a_polling_reader_sees_every_answer_once(crowned, monkeypatch):
    monkeypatch.setattr(backlog, "BATCH", 2)
    keys = crowned.upload("unlabelled", cream=24)
    crowned.take_in()
    seen, last = [], 0
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(batch.LABELS.clear, crowned.lab, lead=not n) for n in range(3)]
        finished = False
        while not finished:
            time.sleep(0.005)
            finished = all(writer.done() for writer in writers)
            for row in crowned.sql(
                "SELECT * FROM prediction_log WHERE id > :n ORDER BY id", n=last
            ):
                seen.append(row.object_key)
                last = row.id
    assert all(writer.result() for writer in writers)
    assert sorted(seen) == keys


def test_a_photo_cleared_between_intake_and_scoring_stops_no_other(crowned):
    gone, kept = crowned.upload("unlabelled", red=2)
    crowned.take_in()
    crowned.delete(gone)
    batch.LABELS.clear(crowned.lab)
    assert [row.object_key for row in log(crowned)] == [kept]


def test_a_damaged_cache_is_prepared_again(crowned):
    crowned.upload("unlabelled", red=1)
    crowned.score()
    for key in crowned.keys("system/prepared"):
        crowned.put(key, b"rubbish")
    with crowned.lab.db.writing() as session:
        session.execute(delete(Feature))
    crowned.score(everything=True)
    first, again = log(crowned)
    assert again.confidence == pytest.approx(first.confidence, abs=0.01)


def test_after_a_rollback_answers_whose_photos_are_gone_go_to_review_and_stop_nothing(crowned):
    second_champion(crowned)
    crowned.put("unlabelled/cam.jpg", photo(1, 2))
    crowned.score()
    crowned.put("unlabelled/cam.jpg", photo(1, 1))
    crowned.delete(*crowned.keys("system/prepared"))
    with crowned.lab.db.writing() as session:
        session.execute(delete(Feature))
    registry.rollback(crowned.lab, "classify", by="test")
    assert "unlabelled/cam.jpg are gone" in crowned.score().to_tell[0]
    _, new, old = log(crowned)
    assert (new.status, new.label) == ("scored", "red")
    assert (old.status, old.label, old.needs_review) == ("removed", "streak", True)


def test_a_plate_id_that_arrives_after_the_answer_reaches_a_polling_reader(crowned):
    (key,) = crowned.upload("unlabelled", red=1)
    crowned.score()
    crowned.put("unlabelled/ids.csv", f"file,plate_id\n{key},P77")
    crowned.score()
    assert [(row.event, row.plate_id) for row in log(crowned)] == [
        ("scored", None),
        ("rescored", "P77"),
    ]
