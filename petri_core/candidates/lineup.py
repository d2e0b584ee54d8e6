"""Which models a night trains, with the lab's settings applied to each."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from petri_core.errors import PetriError
from petri_core.models.choices import (
    CLASSIFIERS,
    COUNTERS,
    SEGMENTER,
    WITH_CARD,
    WITHOUT_CARD,
    Cardinality,
    Density,
    Ensemble,
    Probe,
    Segmenter,
    Spec,
    Svm,
    Trained,
)
from petri_core.settings import ModelSettings, Settings, TrainingSettings
from petri_core.tasks import Task
from petri_core.text import listed


def specs(settings: Settings, task: Task) -> dict[str, Spec]:
    """Every model that can be chosen, cheapest first."""
    if task == "dish":
        return {SEGMENTER: Segmenter(**settings.dish.model_dump())}
    if task == "count":
        return {
            "density": Density(steps=settings.count.density_steps),
            "microbianet": Cardinality(epochs=settings.count.microbianet_epochs),
        }
    starts = dict(CLASSIFIERS)
    for name, changes in settings.model.items():
        if name not in CLASSIFIERS:
            starts[name] = _own_model(name, changes)
        elif changes.like:
            raise PetriError(f"model.{name} is built in, so it takes no `like`.")
    changed = {name: _changed(name, spec, settings) for name, spec in starts.items()}
    return dict(sorted(changed.items(), key=lambda item: _cost(item[1])))


def choose(settings: Settings, task: Task, names: Sequence[str], *, card: bool) -> list[str]:
    """The models named, else those in the settings, else the defaults; cheapest first."""
    known = specs(settings, task)
    if task == "dish":
        defaults = [SEGMENTER]
    elif task == "count":  # MicrobiaNet starts from nothing, which takes a processor hours
        defaults = settings.count.models or (COUNTERS if card else ["density"])
    else:
        defaults = settings.models or (WITH_CARD if card else WITHOUT_CARD)
    chosen = set(names or defaults)
    if chosen == {"ensemble"}:
        chosen |= set(defaults)
    if unknown := sorted(chosen - set(known)):
        raise PetriError(
            f"There is no {task} model called {listed(unknown)}. Choose from: {', '.join(known)}."
        )
    if "ensemble" in chosen and len(chosen) < 3:
        raise PetriError("ensemble averages other models. Choose at least two more with it.")
    return [name for name in known if name in chosen]


def waves(settings: Settings, task: Task, names: Sequence[str]) -> list[list[str]]:
    """Models of one wave can train side by side. An SVM's backbone trains, chosen or not."""
    known = specs(settings, task)
    bases = [spec.base for name in names if isinstance(spec := known[name], Svm)]
    by_wave: list[list[str]] = [[], [], []]
    for name in dict.fromkeys([*names, *bases]):
        by_wave[{Svm: 1, Ensemble: 2}.get(type(known[name]), 0)].append(name)
    return [wave for wave in by_wave if wave]


def builds_on(spec: Spec, chosen: Sequence[str]) -> list[str]:
    """The models that it is made from, where they have trained."""
    if isinstance(spec, Ensemble):
        return [name for name in chosen if name != "ensemble"]
    return [spec.base] if isinstance(spec, Svm) else []


def described(settings: Settings, task: Task, name: str) -> dict[str, Any]:
    """All the settings that bear on what a model learns."""
    spec = specs(settings, task)[name]
    description: dict[str, Any] = asdict(spec) | {"seed": settings.seed}
    if isinstance(spec, Trained):
        del description["plan"]["compile"]
    return description


def _cost(spec: Spec) -> int:
    return {Probe: 0, Ensemble: 2}.get(type(spec), 1)


def _own_model(name: str, changes: ModelSettings) -> Spec:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", name):
        raise PetriError(f"model.{name}: a name has only small letters, digits, - and _.")
    if not (changes.like or changes.backbone):
        raise PetriError(
            f"model.{name} is not built in, so it needs a `backbone` or a `like`. "
            f"Built in: {', '.join(CLASSIFIERS)}."
        )
    copyable = {n: spec for n, spec in CLASSIFIERS.items() if isinstance(spec, Probe | Trained)}
    like = changes.like or "dinov2-finetuned"
    if like not in copyable:
        raise PetriError(f"model.{name}.like must be one of: {', '.join(copyable)}.")
    return copyable[like]


def _changed(name: str, spec: Spec, settings: Settings) -> Spec:
    changes = settings.model.get(name, ModelSettings()).model_dump(exclude_none=True)
    changes.pop("like", None)

    def take(*keys: str) -> dict[str, Any]:
        return {key: changes.pop(key) for key in keys if key in changes}

    if isinstance(spec, Probe | Trained):
        blueprint_keys = ("size", "backbone") if spec.blueprint.backbone else ("size",)
        blueprint = replace(spec.blueprint, **take(*blueprint_keys))
        spec = replace(spec, blueprint=blueprint, **take("recipe", "pretrained", "views"))
    if isinstance(spec, Trained):
        plan = settings.training.model_dump(exclude_none=True) | take(
            *TrainingSettings.model_fields
        )
        spec = replace(spec, plan=replace(spec.plan, seed=settings.seed, **plan))
    if changes:
        raise PetriError(f"model.{name} has no use for {listed(list(changes))}. Remove it.")
    return spec
