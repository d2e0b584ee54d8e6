"""Checks all that a night needs, apart from Prefect. Each fault comes with its remedy."""

import shutil
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from petri_core.candidates import cards
from petri_core.candidates.lineup import choose, specs, waves
from petri_core.candidates.usual import usual_models
from petri_core.errors import PetriError, explained
from petri_core.lab import Lab, open_bucket, open_database
from petri_core.models.choices import Probe, Trained
from petri_core.promotion.registry import reign
from petri_core.promotion.store import load_whole_bundle
from petri_core.settings import Settings, home, load_settings
from petri_core.storage.marker import check_marker
from petri_core.storage.tables import Fact, now
from petri_core.tasks import TASKS

LEAST_FREE_GB = 2
BACKUP_DAYS = 2


@dataclass(frozen=True)
class Finding:
    check: str
    sound: bool
    detail: str


def attempt(check: str, look: Callable[[], str]) -> Finding:
    """`look` returns what it saw, or raises with the remedy."""
    try:
        return Finding(check, True, look())
    except (PetriError, OSError) as error:
        return Finding(check, False, explained(error))


def examine() -> tuple[list[Finding], Settings | None]:
    """Stops at a fault that the later checks depend on."""
    findings = [attempt("settings", _settings)]
    if not findings[0].sound:
        return findings, None
    settings = load_settings()
    findings += [
        attempt("database", lambda: open_database(settings).address),
        attempt("bucket", lambda: _bucket(settings)),
        attempt("disk", lambda: _disk(settings)),
    ]
    if findings[1].sound and findings[2].sound:
        lab = Lab(settings, open_bucket(settings), open_database(settings))
        findings += [
            attempt("champion", lambda: _champion(lab)),
            attempt("gpu", lambda: _card(lab)),
            attempt("weights", lambda: _weights(lab)),
            attempt("backup", lambda: _backup(lab)),
        ]
    return findings, settings


def _settings() -> str:
    for task in TASKS:
        choose(load_settings(), task, [], card=False)
    return f"{home() / 'petri.toml'} and PETRI_* variables"


def _bucket(settings: Settings) -> str:
    bucket, key = open_bucket(settings), f"system/doctor-{uuid.uuid4().hex}"
    bucket.write(key, b"petri doctor")
    bucket.delete(key)
    return bucket.address


def _disk(settings: Settings) -> str:
    folders = [home(), Path(tempfile.gettempdir()), settings.backup_folder]
    free = {f: shutil.disk_usage(f).free / 2**30 for f in folders if f and f.exists()}
    fullest = min(free, key=free.__getitem__)
    said = f"{free[fullest]:.1f} GB free at {fullest}"
    if free[fullest] < LEAST_FREE_GB:
        raise PetriError(f"Only {said}. Free some space; `petri tidy` deletes old candidates.")
    return said


def _champion(lab: Lab) -> str:
    with lab.db.lock("intake"):
        check_marker(lab)
    models = [model for task in TASKS if (model := reign(lab, task).model)]
    for model in models:
        load_whole_bundle(lab, model)
    return f"whole: {', '.join(model.version for model in models)}"


def _card(lab: Lab) -> str:
    if not cards.has_card():
        elsewhere = cards.pool_has_card(lab)
        return (
            "none here; the gpu pool has one" if elsewhere else "none; training uses the processor"
        )
    import torch

    if not torch.cuda.is_available():
        raise PetriError(
            f"There is a card, but PyTorch {torch.__version__} cannot use it. "
            "Update the NVIDIA driver, or install the PyTorch build that fits it."
        )
    return torch.cuda.get_device_name()


def _weights(lab: Lab) -> str:
    """Downloads what the nightly models need and this host lacks."""
    from petri_core.models.pretrained import Pretrained, create_backbone

    card = cards.has_card() or cards.pool_has_card(lab)
    chosen = choose(lab.settings, "classify", usual_models(lab, "classify"), card=card)
    known = specs(lab.settings, "classify")
    nightly = [known[name] for wave in waves(lab.settings, "classify", chosen) for name in wave]
    blueprints = {s.blueprint for s in nightly if isinstance(s, Probe | Trained) and s.pretrained}
    for blueprint in blueprints:
        create_backbone(blueprint.backbone, blueprint.size, Pretrained(lab.settings.weights_folder))
    return ", ".join(sorted({blueprint.backbone for blueprint in blueprints})) or "none needed"


def _backup(lab: Lab) -> str:
    with lab.db.reading() as session:
        last = session.get(Fact, "backup")
    if lab.settings.backup_folder is None:
        return "not nightly; set backup_folder to make it so"
    if last is None:
        return f"none yet; the next is tonight, to {lab.settings.backup_folder}"
    if (now() - last.noted_at).days >= BACKUP_DAYS:
        raise PetriError(f"The last was on {last.noted_at:%Y-%m-%d}. Read the `backup` runs.")
    return f"{last.noted_at:%Y-%m-%d %H:%M} UTC, to {last.value['folder']}"
