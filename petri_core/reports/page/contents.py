"""What a report holds, in the order in which it is read."""

from dataclasses import dataclass, field

from petri_core.reports.page import counts, plates, scores, steps, training
from petri_core.reports.page.blocks import Figure, Part, drawn
from petri_core.reports.page.evidence import evidence
from petri_core.reports.page.facts import Night
from petri_core.reports.page.history import history
from petri_core.reports.page.mistakes import confusion
from petri_core.reports.page.outlines import worst_outlines
from petri_core.reports.page.steps import LOOKS, SIZES, TANGLES, WORST, Step
from petri_core.reports.page.study import Study
from petri_core.reports.page.tangles import Untangler, tangle_figure
from petri_core.storage.tables import Model
from petri_core.tasks import METRICS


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
    contents = Contents(steps=steps.from_account(night))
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
        contents.warnings = steps.about_writing(night, misplaced)
    if figures := _plates(night):
        contents.parts.append(Part("plates", "Your plates", figures))
    if night.task == "classify":
        contents.steps += steps.for_classes(night, entangled)
    else:
        contents.steps += steps.for_marks(night)
    return contents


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
    figures.append(drawn(f"The {METRICS[night.task].name} over the nights", history, night))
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
