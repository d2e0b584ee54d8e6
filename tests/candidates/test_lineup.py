import pytest

from petri_core.candidates.lineup import choose, specs, waves
from petri_core.errors import PetriError
from petri_core.settings import Settings


def test_the_default_models_follow_the_card():
    assert choose(Settings(), "classify", [], card=False) == ["dinov2-probe"]
    with_card = ["dinov2-probe", "dinov2-finetuned", "convnext-small"]
    assert choose(Settings(), "classify", [], card=True) == with_card
    assert choose(Settings(models="swin-tiny"), "classify", [], card=True) == ["swin-tiny"]


def test_an_svm_waits_for_its_backbone_and_the_ensemble_for_all():
    names = choose(
        Settings(), "classify", ["ensemble", "swin-tiny-svm", "dinov2-probe"], card=False
    )
    assert waves(Settings(), "classify", names) == [
        ["dinov2-probe", "swin-tiny"],
        ["swin-tiny-svm"],
        ["ensemble"],
    ]


def test_a_models_own_settings_beat_those_for_all_and_the_rest_stay_the_papers():
    settings = Settings(training={"epochs": 9}, model={"swin-tiny": {"epochs": 3}})
    known = specs(settings, "classify")
    assert (known["swin-tiny"].plan.epochs, known["convnext-small"].plan.epochs) == (3, 9)
    assert known["swin-tiny"].plan.patience == 6


@pytest.mark.parametrize(
    ("model", "names", "said"),
    [
        ({}, ["resnet"], "Choose from: dinov2-probe"),
        ({}, ["ensemble"], "at least two more"),
        ({"swin-tny": {"epochs": 3}}, [], "not built in"),
        ({"dinov2-probe": {"epochs": 3}}, [], "no use for epochs"),
        ({"../x": {"backbone": "resnet18"}}, [], "only small letters"),
    ],
)
def test_a_wrong_choice_says_what_is_right(model, names, said):
    with pytest.raises(PetriError, match=said):
        choose(Settings(model=model), "classify", names, card=False)
