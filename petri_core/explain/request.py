"""From what someone asks to its explanation. Torch is imported only once the request is sound."""

from dataclasses import dataclass
from typing import Literal

from petri_core.errors import PetriError, UnreadableError
from petri_core.explain.explanation import Explanation
from petri_core.explain.methods import DEFAULT_MAP, SIMILAR, MapChoice, chosen
from petri_core.explain.subjects import Subject
from petri_core.lab import Lab
from petri_core.promotion.asked import model_of


@dataclass(frozen=True, kw_only=True)
class Request:
    task: Literal["classify", "count"] = "classify"
    version: str = ""
    """Empty for the champion."""
    maps: MapChoice | None = None
    """None is the default map for a classifier, and all six for segments, as in the paper."""
    of_class: str = ""
    """Empty for the model's own answer."""
    stage: int = 0
    """From 1, the shallowest. 0 is the model's default."""
    similar: int = SIMILAR


def explain_photo(lab: Lab, subject: Subject, request: Request) -> Explanation:
    model = model_of(lab, request.task, request.version)
    of_class, stage = request.of_class, request.stage
    try:
        if request.task == "count":
            from petri_core.explain.count import explain_count

            names = chosen(request.maps or "all")
            return explain_count(lab, model, subject, names, of_class=of_class, stage=stage)
        from petri_core.explain.plate import explain_plate

        names = chosen(request.maps or DEFAULT_MAP)
        return explain_plate(
            lab, model, subject, names, of_class=of_class, stage=stage, similar=request.similar
        )
    except UnreadableError as error:
        raise PetriError(f"{subject.name}: {error}") from None
