"""The model that a command is asked to use."""

from petri_core.errors import PetriError
from petri_core.lab import Lab
from petri_core.promotion.registry import champion_model, find_model
from petri_core.storage.tables import Model

_KINDS = {"classify": "a classifier", "count": "a counter", "dish": "a dish finder"}


def model_of(lab: Lab, task: str, version: str) -> Model:
    """The task's champion, unless `version` names another stored model."""
    model = find_model(lab, version) if version.strip() else champion_model(lab, task)
    if model.task != task:
        use = f"It is for the task {model.task}"
        if model.task == "dish":
            use = "`petri crop` shows what the one in use finds"
        raise PetriError(
            f"{model.version} is {_KINDS[model.task]}, not {_KINDS[task]}. {use}. "
            "`petri models` lists the versions."
        )
    if model.pruned:
        raise PetriError(f"{model.version} was deleted as an old candidate. See `petri models`.")
    return model
