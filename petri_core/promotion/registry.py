"""The champion of each task, and every change to it. Each change is one transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from petri_core.errors import PetriError
from petri_core.lab import Lab
from petri_core.models.bundle import Bundle
from petri_core.promotion.store import is_whole, load_bundle, load_whole_bundle
from petri_core.storage.database import note, noted
from petri_core.storage.tables import (
    TALLIED,
    Champion,
    ColonyCount,
    Decision,
    Model,
    Photo,
    Prediction,
    Upload,
    now,
)
from petri_core.text import listed


@dataclass(frozen=True)
class Reign:
    """The champion as it was read at one moment."""

    task: str
    model: Model | None
    pinned: bool
    revision: int

    @property
    def version(self) -> str | None:
        return self.model.version if self.model else None


def reign(lab: Lab, task: str) -> Reign:
    with lab.db.reading() as session:
        champion = session.get_one(Champion, task)
        model = session.get(Model, champion.version) if champion.version else None
        return Reign(task, model, champion.pinned, champion.revision)


def champion_model(lab: Lab, task: str) -> Model:
    if model := reign(lab, task).model:
        return model
    raise PetriError("There is no champion yet. Add labelled photos, then run `petri retrain`.")


def dish_finder(lab: Lab) -> Bundle:
    return load_bundle(lab, champion_model(lab, "dish"))


def find_model(lab: Lab, version: str) -> Model:
    with lab.db.reading() as session:
        if model := session.get(Model, version.strip()):
            return model
        newest = session.scalars(
            select(Model.version).where(~Model.pruned).order_by(Model.number.desc())
        ).all()
    raise PetriError(
        f"There is no model {version.strip()}. The versions are: {listed(newest, 12)}."
    )


def stored_models(lab: Lab, task: str) -> list[Model]:
    """Those that are fit to use, newest first."""
    usable = select(Model).where(
        Model.task == task, ~Model.pruned, ~Model.damaged, ~Model.withdrawn
    )
    with lab.db.reading() as session:
        return list(session.scalars(usable.order_by(Model.number.desc())))


def settle(lab: Lab, compared_with: Reign, decision: Decision) -> bool:
    """Stores the gate's decision and acts on it, unless the champion changed in the meantime."""
    with lab.db.writing() as session:
        champion = session.get_one(Champion, compared_with.task)
        if champion.revision != compared_with.revision:
            return False
        _enact(lab, session, champion, decision)
    return True


def promote(lab: Lab, version: str, *, by: str, reason: str = "", pin: bool = False) -> Decision:
    """A person's choice, which skips the gate. A pin stays as it is unless `pin` sets it."""
    model = find_model(lab, version)
    if not model.pruned:
        load_whole_bundle(lab, model)
    with lab.db.writing() as session:
        restored = session.get_one(Model, model.version)
        if restored.pruned:
            raise PetriError(
                f"{model.version} was deleted as an old candidate. See `petri models`."
            )
        champion = session.get_one(Champion, model.task)
        if champion.version == model.version:
            raise PetriError(f"{model.version} is the champion already.")
        restored.withdrawn = restored.damaged = False
        champion.pinned = champion.pinned or pin
        after = "It is pinned." if champion.pinned else "A later night may replace it."
        sentence = f"{model.version} was promoted by hand. {after}"
        return _enact(
            lab, session, champion, _by_hand("promoted", model.version, sentence, reason, by)
        )


def rollback(lab: Lab, task: str, *, by: str, reason: str = "") -> Decision:
    """Restores the champion before this one, and pins it."""
    current = reign(lab, task)
    with lab.db.reading() as session:
        former = session.scalars(
            select(Model)
            .join(Decision, Decision.previous_version == Model.version)
            .where(Decision.task == task, Decision.action == "promoted")
            .where(~Model.withdrawn, Model.version != current.version)
            .order_by(Decision.id.desc())
        ).all()
    earlier = next((model for model in former if is_whole(lab, model)), None)
    if earlier is None:
        raise PetriError(
            "There is no earlier champion, or none that is whole, to roll back to. "
            "`petri models` lists the versions that can be promoted."
        )
    with lab.db.writing() as session:
        champion = session.get_one(Champion, task)
        if champion.revision != current.revision:
            raise PetriError("The champion changed just now. Look at it before you roll back.")
        session.get_one(Model, current.version).withdrawn = True
        champion.pinned = True
        sentence = (
            f"{current.version} was withdrawn, and {earlier.version} is the champion again. "
            "It is pinned: unpin it once the cause is mended."
        )
        decision = _by_hand("rolled_back", earlier.version, sentence, reason, by)
        return _enact(lab, session, champion, decision)


def set_pin(lab: Lab, task: str, pinned: bool, *, by: str, reason: str = "") -> Decision:
    champion_model(lab, task)
    with lab.db.writing() as session:
        champion = session.get_one(Champion, task)
        state = "pinned" if pinned else "unpinned"
        if champion.pinned == pinned:
            already = f"{champion.version} is {state} already."
            return _by_hand("kept", champion.version, already, "", by)
        champion.pinned = pinned
        champion.revision += 1
        effect = "Nights still train, but promote nothing." if pinned else "Nights may replace it."
        sentence = f"{champion.version} is {state}. {effect}"
        return _enact(
            lab, session, champion, _by_hand("kept", champion.version, sentence, reason, by)
        )


def tell_of_changes(lab: Lab, tell: Callable[[str], None]) -> None:
    """Passes on each change of champion that has not been told yet, whoever made it."""
    with lab.db.reading() as session:
        untold = Decision.id > noted(session, "told").get("up_to", 0)
        changes = session.scalars(select(Decision).where(untold, Decision.action != "kept")).all()
    for change in sorted(changes, key=lambda change: change.id):
        tell(change.reason)
        with lab.db.writing() as session:
            note(session, "told", up_to=change.id)


def descendants(models: Sequence[Model], ancestors: set[str]) -> set[str]:
    """The versions that continue from, or contain, any of `ancestors`, at any remove."""
    found: set[str] = set()
    for model in sorted(models, key=lambda model: model.number):
        if {model.parent, *model.sources} & (ancestors | found):
            found.add(model.version)
    return found


def _by_hand(action: str, version: str | None, sentence: str, reason: str, by: str) -> Decision:
    said = f"{sentence} Reason given: {reason.strip()}" if reason.strip() else sentence
    return Decision(action=action, version=version, reason=said, decided_by=by)


def _enact(lab: Lab, session: Session, champion: Champion, decision: Decision) -> Decision:
    decision.task, decision.previous_version = champion.task, champion.version
    session.add(decision)
    if decision.version != champion.version:
        if champion.task != "dish":
            _queue_rescoring(session, decision, lab.settings.rescore_days)
        champion.version, champion.since = decision.version, now()
        champion.revision += 1
    return decision


def _queue_rescoring(session: Session, decision: Decision, days: int) -> None:
    """In the same transaction, so that a run killed right after a promotion forgets nothing."""
    log: type[Prediction | ColonyCount]
    if decision.task == "count":
        log, newest, again = ColonyCount, Upload.count_id, Upload.recount
        unconfirmed = ~TALLIED
    else:
        log, newest, again = Prediction, Upload.prediction_id, Upload.rescore
        unconfirmed = (
            select(Photo).where(Photo.sha256 == Upload.sha256, Photo.label.is_(None)).exists()
        )
    answered_by = select(log.version).where(log.id == newest)
    queue = update(Upload).where(newest.is_not(None)).values({again: True})
    if decision.action == "rolled_back":
        queue = queue.where(answered_by.scalar_subquery() == decision.previous_version)
    else:
        queue = queue.where(
            Upload.latest,
            ~Upload.removed,
            Upload.first_seen_at >= now() - timedelta(days=days),
            unconfirmed,
            answered_by.scalar_subquery() != decision.version,
        )
    session.execute(queue, execution_options={"synchronize_session": False})
