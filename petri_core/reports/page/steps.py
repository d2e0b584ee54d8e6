"""What to label or fix next, each with the figure that shows why."""

from dataclasses import dataclass

from petri_core.checks.entanglement import Pair
from petri_core.reports.checks import POOR_PHOTOS, WRONG_LABELS
from petri_core.reports.page import plates
from petri_core.reports.page.blocks import anchor
from petri_core.reports.page.facts import Night
from petri_core.reports.page.tangles import RARE
from petri_core.text import counted, listed

TANGLES, SIZES, LOOKS = "Entangled classes", "Plates in each class", "Where it looks"
WORST = {"dish": "Its worst outlines", "count": "Its worst counts"}
# With fewer held-out plates, the gate can seldom tell a gain from luck.
FEW_HELD_OUT = 10


@dataclass(frozen=True)
class Step:
    what: str
    why: str = ""
    anchor: str = ""


def from_account(night: Night) -> list[Step]:
    failures = [f"{c.name} failed. {c.failure}" for c in night.candidates if c.failure]
    problems = anchor("plates", plates.PROBLEMS)
    return [
        Step(line, anchor=problems if line.startswith("Look at the problems") else "")
        for line in dict.fromkeys([*failures, *night.account.to_do])
    ]


def about_writing(night: Night, misplaced: dict[str, float]) -> list[Step]:
    """One warning, and none about a model that has been replaced or was no challenger."""
    places = [
        place
        for place, model in enumerate(night.models)
        if model.version in misplaced and (place == 0 or model.version == night.reign.version)
    ]
    if not places:
        return []
    versions = [night.models[place].version for place in places]
    shares = listed([f"{misplaced[version]:.0%}" for version in versions])
    what = (
        f"{listed(versions)} may be reading the writing on your plates: {shares} of the evidence "
        "lies on the rim or outside the dish."
    )
    why = "Photograph plates without their class written on them."
    return [Step(what, why, anchor(f"model-{places[0]}", LOOKS))]


def for_classes(night: Night, entangled: list[Pair]) -> list[Step]:
    found, steps = {check.title: check.found for check in night.account.checks}, []
    if wrong := found.get(WRONG_LABELS):
        what = f"Check {counted(wrong, 'label')} that may be wrong."
        why = "A wrong label teaches every model the mistake."
        steps.append(Step(what, why, anchor("plates", WRONG_LABELS)))
    if entangled:
        others = f", as do {counted(len(entangled) - 1, 'other pair')}" if entangled[1:] else ""
        what = f"{entangled[0].mistaken} and {entangled[0].taken_for} look alike{others}."
        why = "Check their labels, or merge them if you need not tell them apart."
        steps.append(Step(what, why, anchor("model-0", TANGLES)))
    sizes = plates.class_sizes(night.snapshot.examples)
    if rare := sorted((name for name in sizes if sizes[name] < RARE), key=sizes.__getitem__):
        rest = [counted(len(rare) - 2, "other small class")] if rare[2:] else []
        what = f"Label more plates of {listed([*rare[:2], *rest])}."
        why = f"The smallest class has {sizes[rare[0]]}, and about {RARE} measure one well."
        steps.append(Step(what, why, anchor("plates", SIZES)))
    if poor := found.get(POOR_PHOTOS):
        what = f"Replace or exclude {counted(poor, 'poor photo')}."
        why = "Those are blurred, too dark or too bright, or no dish was found in them."
        steps.append(Step(what, why, anchor("plates", POOR_PHOTOS)))
    return steps


def for_marks(night: Night) -> list[Step]:
    if not night.models:
        return []
    verb = "Outline" if night.task == "dish" else "Mark"
    why = "Check your own labels of those first."
    steps = [
        Step(
            f"{verb} more plates like those that it gets most wrong.",
            why,
            anchor("model-0", WORST[night.task]),
        )
    ]
    if (held_out := len({example.plate for example in night.held_out})) < FEW_HELD_OUT:
        why = "A fifth of them are held out, and with so few it is hard to tell a gain from luck."
        steps.insert(0, Step(f"Add plates: the test rests on only {held_out}.", why))
    return steps
