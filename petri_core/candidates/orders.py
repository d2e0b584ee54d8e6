"""What tonight's models need: which are trained already, and what the others are to train on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import select

from petri_core.candidates.lineup import builds_on, described, specs
from petri_core.fingerprint import fingerprint
from petri_core.intake.snapshot import Snapshot, digest
from petri_core.intake.splits import TRAIN, VALIDATION
from petri_core.lab import Lab
from petri_core.models.choices import Ensemble, Svm
from petri_core.promotion.registry import champion_model, descendants
from petri_core.settings import Settings
from petri_core.storage.tables import Model
from petri_core.tasks import Task


@dataclass(frozen=True, kw_only=True)
class Order:
    """All that a `train` run is told. The rest it reads from the database and the bucket."""

    task: Task
    model: str
    snapshot: str
    finder: str
    """The version of the dish finder that prepares the photos."""
    sources: list[str] = field(default_factory=list)
    from_scratch: bool = False
    key: str
    """Stands for the data and the settings. Equal keys need no second training."""

    @property
    def lock(self) -> str:
        return f"train-{self.key}"


@dataclass(frozen=True)
class Candidate:
    name: str
    model: Model | None = None
    trained_now: bool = False
    failure: str | None = None


def order_wave(
    lab: Lab,
    snapshot: Snapshot,
    wave: Sequence[str],
    chosen: Sequence[str],
    earlier: Sequence[Candidate],
    from_scratch: bool,
) -> tuple[list[Order], list[Candidate]]:
    """The orders for a wave, and the models of it that need none or can have none."""
    known = specs(lab.settings, snapshot.task)
    versions = {c.name: c.model.version for c in earlier if c.model and not c.model.withdrawn}
    finder = champion_model(lab, "dish").version
    orders, settled = [], []
    for name in wave:
        wanted = builds_on(known[name], chosen)
        sources = [versions[source] for source in wanted if source in versions]
        if len(sources) < {Svm: 1, Ensemble: 2}.get(type(known[name]), 0):
            whys = [
                f"It needs {c.name}. {c.failure or 'That was withdrawn in a rollback.'}"
                for c in earlier
                if c.name in wanted and c.name not in versions
            ]
            settled.append(Candidate(name, failure=" ".join(whys)))
            continue
        order = Order(
            task=snapshot.task,
            model=name,
            snapshot=snapshot.name,
            finder=finder,
            sources=sources,
            from_scratch=from_scratch,
            key=training_key(lab.settings, snapshot, name, finder, sources),
        )
        if model := trained(lab, order):
            settled.append(Candidate(name, model))
        else:
            orders.append(order)
    return orders, settled


def training_key(
    settings: Settings, snapshot: Snapshot, name: str, finder: str, sources: Sequence[str]
) -> str:
    data = digest(snapshot.part(TRAIN, VALIDATION))
    prepared_by = None if snapshot.task == "dish" else finder
    return fingerprint(name, data, described(settings, snapshot.task, name), prepared_by, sources)


def trained(lab: Lab, order: Order) -> Model | None:
    """The model that fills the order. A withdrawn one does: training again would only repeat it."""
    with lab.db.reading() as session:
        models = session.scalars(select(Model).where(Model.task == order.task)).all()
    tainted = descendants(models, {model.version for model in models if model.withdrawn})
    fitting = [
        model
        for model in models
        if model.training_key == order.key
        and not (model.damaged or model.pruned)
        and (model.withdrawn or model.version not in tainted)
        and not (order.from_scratch and model.parent)
    ]
    return max(fitting, key=lambda model: model.number, default=None)
