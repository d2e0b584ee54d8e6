"""Picks tonight's challenger, holds it against the champion, and acts on the verdict."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from sqlalchemy import select

from petri_core.candidates.orders import Candidate
from petri_core.errors import DamagedBundleError, PetriError, UnavailableError
from petri_core.fingerprint import fingerprint
from petri_core.intake.classes import ClassNames
from petri_core.intake.snapshot import Snapshot
from petri_core.intake.splits import HELD_OUT
from petri_core.lab import Lab
from petri_core.promotion.counts import count_errors
from petri_core.promotion.evaluation import evaluate, gather_evidence, reproduces
from petri_core.promotion.gate import Answers, HeldOut, Verdict, judge, judge_first, judge_mean
from petri_core.promotion.registry import Reign, find_model, reign, settle, stored_models
from petri_core.promotion.store import is_whole, mark_damaged
from petri_core.storage.tables import Decision, Evaluation, Model
from petri_core.tasks import BUILT_IN, METRICS

REFUSALS_BEFORE_A_PERSON = 3
STAND_INS = 10


@dataclass
class Comparison:
    before: Reign
    candidates: list[Candidate]
    scores: dict[str, Evaluation] = field(default_factory=dict)
    """Held-out results by version, the champion's too."""
    champion: Model | None = None
    """What the challenger has to beat. A damaged champion is no bar."""
    challenger: Model | None = None
    decision: Decision | None = None
    """None when there was nothing new to decide."""


def compare(lab: Lab, snapshot: Snapshot, candidates: Sequence[Candidate]) -> Comparison:
    """`candidates` are cheapest first. Nothing changes until `promote_winner`."""
    comparison = Comparison(reign(lab, snapshot.task), list(candidates))
    champion = comparison.champion = _sound_champion(lab, comparison, snapshot)
    for place, candidate in enumerate(candidates):
        try:
            if candidate.model:
                comparison.scores[candidate.model.version] = evaluate(
                    lab, candidate.model, snapshot
                )
        except UnavailableError:
            raise
        except PetriError as error:
            comparison.candidates[place] = Candidate(candidate.name, failure=str(error))
    running = [c.model for c in comparison.candidates if c.model and not c.model.withdrawn]
    challenger = max(running, key=_merit, default=None)
    if challenger and comparison.before.model and champion is None:
        challenger = _successor(lab, snapshot, challenger, comparison)
    comparison.challenger = challenger
    if challenger is None or challenger.version == comparison.before.version:
        return comparison
    looked_at = fingerprint(
        challenger.version,
        champion and (champion.version, comparison.scores[champion.version].held_out),
        comparison.before.revision,
        comparison.scores[challenger.version].held_out,
        asdict(lab.settings.gate),
    )
    last = last_verdict(lab, snapshot.task)
    if not last or last.comparison != looked_at:
        verdict = _verdict(lab, snapshot, challenger, champion, comparison.scores)
        comparison.decision = _decision(lab, comparison.before, challenger, verdict)
        comparison.decision.comparison = looked_at
    return comparison


def promote_winner(lab: Lab, comparison: Comparison) -> None:
    """Stores the decision, win or lose. If anyone changed the champion meanwhile, theirs stands."""
    decision, before = comparison.decision, comparison.before
    while decision and not settle(lab, before, decision):
        before = reign(lab, before.task)
        last = last_verdict(lab, before.task)
        if last and last.comparison == decision.comparison:
            return  # an earlier try of this very step got through
        decision.action, decision.version = "kept", before.version
        decision.reason = (
            f"{decision.challenger} was not promoted: the champion was changed or pinned while "
            "the two were compared. The next night compares again."
        )


def last_verdict(lab: Lab, task: str) -> Decision | None:
    """The newest of the gate's own decisions."""
    gated = select(Decision).where(Decision.task == task, Decision.comparison.is_not(None))
    with lab.db.reading() as session:
        return session.scalar(gated.order_by(Decision.id.desc()).limit(1))


def refused_too_often(lab: Lab, task: str) -> bool:
    """Since anyone last did something about it."""
    newest = select(Decision.refused).where(Decision.task == task).order_by(Decision.id.desc())
    with lab.db.reading() as session:
        return (
            sum(session.scalars(newest.limit(REFUSALS_BEFORE_A_PERSON))) == REFUSALS_BEFORE_A_PERSON
        )


def _merit(model: Model) -> float:
    return round(METRICS[model.task].sign * (model.validation_score or 0), 9)


def _successor(lab: Lab, snapshot: Snapshot, challenger: Model, comparison: Comparison) -> Model:
    """For a damaged champion: tonight's challenger, unless a sound stored model beats it."""
    for model in stored_models(lab, snapshot.task)[:STAND_INS]:
        with suppress(DamagedBundleError):
            comparison.scores[model.version] = evaluate(lab, model, snapshot)
            if _verdict(lab, snapshot, model, challenger, comparison.scores).wins:
                challenger = model
    return challenger


def _sound_champion(lab: Lab, comparison: Comparison, snapshot: Snapshot) -> Model | None:
    champion = comparison.before.model
    try:
        if champion and champion.damaged and not is_whole(lab, champion):
            raise DamagedBundleError(champion.version)
        if champion:
            comparison.scores[champion.version] = evaluate(lab, champion, snapshot)
        if champion and snapshot.task == "classify":
            gather_evidence(lab, champion, snapshot)
    except DamagedBundleError:
        comparison.scores.clear()
        champion = find_model(lab, BUILT_IN[snapshot.task]) if snapshot.task in BUILT_IN else None
        if champion:
            comparison.scores[champion.version] = evaluate(lab, champion, snapshot)
    return champion


def _verdict(
    lab: Lab,
    snapshot: Snapshot,
    challenger: Model,
    champion: Model | None,
    scores: dict[str, Evaluation],
) -> Verdict:
    examples, rules = snapshot.part(HELD_OUT), lab.settings.gate
    held_out = HeldOut([e.label for e in examples], [e.plate for e in examples])
    with lab.db.reading() as session:
        names = ClassNames(session)

    def answers(model: Model) -> Answers:
        return Answers(scores[model.version].answers, {names.name(name) for name in model.classes})

    if champion is None:
        return judge_first(held_out, answers(challenger), rules)
    if snapshot.task == "classify":
        return judge(held_out, answers(challenger), answers(champion), rules)
    ours, theirs = (scores[model.version].answers for model in (challenger, champion))
    if snapshot.task == "count":
        ours, theirs = count_errors(examples, ours), count_errors(examples, theirs)
    return judge_mean(METRICS[snapshot.task], held_out.plates, ours, theirs, rules)


def _decision(lab: Lab, before: Reign, challenger: Model, verdict: Verdict) -> Decision:
    if verdict.wins and before.pinned:
        reason = f"{verdict.reason} It would have been promoted, but the champion is pinned."
        verdict = replace(verdict, wins=False, reason=reason)
    if verdict.wins and not _reproduces(lab, challenger):
        reason = (
            "Loaded back from the bucket, it does not give the answers that it gave in training. "
            "The next night trains it again."
        )
        verdict = replace(verdict, wins=False, refused=True, reason=reason)
    if verdict.wins:
        opening = f"{challenger.version} is the new champion."
    else:
        stays = f"; {before.version} stays" if before.version else ""
        opening = (
            f"{challenger.version} was {'refused' if verdict.refused else 'not promoted'}{stays}."
        )
    return Decision(
        action="promoted" if verdict.wins else "kept",
        version=challenger.version if verdict.wins else before.version,
        challenger=challenger.version,
        reason=f"{opening} {verdict.reason}",
        numbers=verdict.numbers,
        refused=verdict.refused,
        decided_by="gate",
    )


def _reproduces(lab: Lab, model: Model) -> bool:
    try:
        sound = reproduces(lab, model)
    except DamagedBundleError:
        return False
    if not sound:
        mark_damaged(lab, model.version)
    return sound
