"""The models that staff have chosen for every night. Their choice beats the setting `models`."""

from collections.abc import Sequence

from petri_core.lab import Lab
from petri_core.models.choices import CLASSIFIERS, COUNTERS, SEGMENTER
from petri_core.storage.database import note, noted
from petri_core.text import listed


def usual_models(lab: Lab, task: str) -> list[str]:
    with lab.db.reading() as session:
        names = noted(session, f"usual {task}").get("names", [])
    # One of the lab's own models may have been taken out of the settings since.
    known = (*CLASSIFIERS, SEGMENTER, *COUNTERS, *lab.settings.model)
    return [name for name in names if name in known]


def keep_choice(lab: Lab, task: str, names: Sequence[str]) -> str:
    with lab.db.writing() as session:
        note(session, f"usual {task}", names=list(names))
    return f"From now on, every night trains {listed(names) or 'the default models'}."
