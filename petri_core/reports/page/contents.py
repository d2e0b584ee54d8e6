"""What a report holds, in the order in which it is read."""

from dataclasses import dataclass, field

from petri_core.checks.entanglement import Pair
from petri_core.reports.checks import POOR_PHOTOS, WRONG_LABELS
from petri_core.reports.page import counts, plates, scores, training
from petri_core.reports.page.blocks import Figure, Part, anchor, drawn
from petri_core.reports.page.evidence import evidence
from petri_core.reports.page.facts import Night
from petri_core.reports.page.mistakes import confusion
from petri_core.reports.page.outlines import worst_outlines
from petri_core.reports.page.study import Study
from petri_core.reports.page.tangles import RARE, Untangler, tangle_figure
from petri_core.storage.tables import Model
from petri_core.tasks import METRICS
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


@dataclass
class Contents:
    parts: list[Part] = field(default_factory=list)
    warnings: list[Step] = field(default_factory=list)
    """What the report itself found that needs a person."""
    steps: list[Step] = field(default_factory=list)
    """What to label or fix, the most pressing first."""

    @property
    def missing(self) -> list[str]:
        parts = [inner for part in self.parts for inner in (part, *part.parts)]
        return [figure.title for part in parts for figure in part.figures if figure.failed]


def gather(night: Night) -> Contents:
    failures = [f"{c.name} failed. {c.failure}" for c in night.candidates if c.failure]
    lines = dict.fromkeys([*failures, *night.account.to_do])
    contents = Contents(steps=[_to_do(line) for line in lines])
    untangle, entangled = Untangler(), []
    misplaced: dict[str, float] = {}
    if night.models:
        models = []
        for place, model in enumerate(night.models):
            if night.task == "classify":
                figures = _classifier(Study(night, model), untangle, misplaced)
            else:
                figures = _counter(night, model) if night.task == "count" else _finder(night, model)
            models.append(Part(f"model-{place}", night.titled(model), figures, folded=place > 0))
        intro = "Each model on the held-out plates, unless a figure says otherwise."
        contents.parts += [
            _decision(night),
            _candidates(night),
            Part("models", "Model by model", intro=intro, parts=models),
        ]
        entangled = untangle.entangled(night.models[0])
        contents.warnings = _writing(night, misplaced)
    if figures := _plates(night):
        contents.parts.append(Part("plates", "Your plates", figures))
    contents.steps += _class_steps(night, entangled) if night.task == "classify" else _steps(night)
    return contents


def _to_do(line: str) -> Step:
    about_files = line.startswith("Look at the problems")
    return Step(line, anchor=anchor("plates", plates.PROBLEMS) if about_files else "")


def _decision(night: Night) -> Part:
    figures = []
    if night.duel and night.task == "classify":
        champion, challenger = night.duel
        figures = [
            drawn("Class by class", scores.class_changes, night),
            drawn("Plates that it fixed", scores.changed_plates, night, challenger, champion),
            drawn("Plates that it broke", scores.changed_plates, night, champion, challenger),
        ]
    elif night.duel:
        figures = [drawn("Plates that changed most", scores.moved_plates, night)]
    figures.append(drawn(f"The {METRICS[night.task].name} over the nights", scores.history, night))
    title = "Champion against challenger" if night.duel else "The decision"
    return Part("duel", title, figures, night.account.headline)


def _candidates(night: Night) -> Part:
    figures = [drawn("Their scores", scores.all_measures, night)]
    if night.task == "classify":
        figures.append(drawn("F1 by class and model", scores.f1_heatmap, night))
    return Part("scores", "All candidates", figures)


def _classifier(study: Study, untangle: Untangler, misplaced: dict[str, float]) -> list[Figure]:
    night, model = study.night, study.model
    return [
        drawn("What it takes for what", confusion, study.trial),
        drawn(TANGLES, lambda: tangle_figure(untangle(study), night.lab.settings.merge_classes)),
        drawn("Its mistakes", study.mistakes),
        drawn(LOOKS, evidence, night, model, misplaced),
        drawn("How it groups the plates", study.maps),
        drawn("Whether its confidence can be believed", study.calibration),
        _curves(night, model),
        drawn("Filter norms by stage", lambda: training.filter_norms(night.bundle(model))),
    ]


def _finder(night: Night, model: Model) -> list[Figure]:
    return [drawn(WORST["dish"], worst_outlines, night, model), _curves(night, model)]


def _counter(night: Night, model: Model) -> list[Figure]:
    figures = [
        drawn("Its counts against yours", counts.against_truth, night, model),
        drawn(WORST["count"], counts.worst_counts, night, model),
        _curves(night, model),
    ]
    if model.name == "microbianet":
        from petri_core.reports.page.segments import SegmentStudy

        figures += SegmentStudy(night, model).figures()
    return figures


def _curves(night: Night, model: Model) -> Figure:
    if model.folder is None:
        return Figure("None: it comes with petri, and was not trained here.", (), "Training curves")
    return drawn("Training curves", lambda: training.curves(night.bundle(model)))


def _plates(night: Night) -> list[Figure]:
    figures = []
    if night.task == "classify" and night.snapshot.examples:
        figures = [
            drawn(SIZES, plates.distribution, night),
            *plates.check_figures(night),
            drawn("From photo to model", plates.preparation, night),
        ]
    return [*figures, *plates.problem_files(night)]


def _writing(night: Night, misplaced: dict[str, float]) -> list[Step]:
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


def _class_steps(night: Night, entangled: list[Pair]) -> list[Step]:
    found, steps = {check.title: len(check.rows) for check in night.checks}, []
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


def _steps(night: Night) -> list[Step]:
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
