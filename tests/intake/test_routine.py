"""Taking in only what is routine must come to the same as working everything out again."""

import random

import pytest

from petri_core.intake import catalogue
from petri_core.intake.uploads import mark_changed
from tests.support.bench import photo

PATTERN = "plate_id_pattern = '^([A-Za-z]\\d+)_'"


def test_new_and_cleared_unlabelled_photos_leave_the_rest_of_the_catalogue_alone(
    bench, monkeypatch
):
    bench.configure(PATTERN)
    bench.upload("labelled", red=2)
    bench.take_in()
    monkeypatch.setattr(catalogue, "resolve", None)
    bench.put("unlabelled/S1_a.jpg", photo(1))
    assert bench.status()["unlabelled/S1_a.jpg"].plate_id == "S1"
    bench.delete("unlabelled/S1_a.jpg")
    assert "unlabelled/S1_a.jpg" not in bench.status()


@pytest.mark.parametrize("seed", range(6))
def test_after_any_change_working_everything_out_again_alters_nothing(embedded, seed):
    chance = random.Random(seed)
    embedded.configure(PATTERN)

    def name():
        return f"{chance.choice('Ss')}{chance.randrange(12)}_{chance.choice('ab')}"

    for _ in range(30):
        action, folder = chance.random(), chance.choice(["unlabelled", "unlabelled/x"])
        if action < 0.6:
            embedded.put(f"{folder}/{name()}.jpg", photo(chance.randrange(30)))
        elif action < 0.7:
            embedded.put(f"labelled/red/{name()}.jpg", photo(chance.randrange(30)))
        elif action < 0.85:
            embedded.sheet(f"{folder}/{chance.randrange(3)}.csv", {name(): "x" for _ in range(9)})
        elif keys := embedded.keys("unlabelled"):
            embedded.delete(chance.choice(keys))
        quick = embedded.status()
        with embedded.lab.db.writing() as session:
            mark_changed(session)
        assert embedded.status() == quick
