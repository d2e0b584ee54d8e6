import pytest

from petri_core.errors import PetriError
from petri_core.intake.corrections import correct_label, rename_class
from tests.support.bench import as_dict, photo

MERGED = '[merge_classes]\n"Twins" = ["left", "RIGHT"]'


def test_merging_alone_wins_nothing_and_can_be_undone(bench):
    bench.upload("labelled", red=10)
    for seed in range(30):  # one look under two names
        bench.put(f"labelled/{('left', 'right')[seed % 2]}/{seed}.jpg", photo(seed))
    (early,) = bench.upload("unlabelled", cream=1)
    bench.retrain()
    champion, labels = bench.champion(), bench.labels()
    scores = "SELECT macro_f1 FROM model_scores WHERE is_champion"
    assert bench.one(scores) < 0.9

    bench.configure(MERGED)
    (key,) = bench.upload("unlabelled", cream=1)
    assert "a tie" in bench.retrain().headline
    assert (bench.champion(), bench.one(scores)) == (champion, 1)
    row = bench.predictions()[key]
    assert (row.label, set(as_dict(row.probabilities))) == ("Twins", {"Twins", "red"})
    assert bench.labels().items() >= labels.items()
    correct_label(bench.lab, "left/0.jpg", "right", new_class=False, by="test")
    rename_class(bench.lab, "red", "Red")
    assert set(as_dict(bench.predictions()[early].probabilities)) == {"left", "right", "Red"}

    bench.configure("")
    assert {example.label for example in bench.freeze().examples} == {"left", "right", "Red"}
    assert bench.labels()["labelled/left/0.jpg"] == "right"


def test_a_merge_that_makes_no_sense_is_named(embedded):
    embedded.configure(MERGED)
    assert "merge_classes names left and RIGHT" in " ".join(embedded.retrain().to_do)
    with pytest.raises(PetriError, match="has Left in two lines"):
        embedded.configure(f'{MERGED}\n"Others" = ["Left", "red"]')
