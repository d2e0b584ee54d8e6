"""The diagnosis of entangled classes: the answers that it rests on, and the advice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import tomli_w
from sklearn.decomposition import PCA

from petri_core.candidates.job import hashes_of, plates_of
from petri_core.checks.entanglement import FEWEST, MIXED_SHARE, MOST, Diagnosis, Pair, diagnose
from petri_core.checks.labels import SHARE
from petri_core.intake.snapshot import load_snapshot
from petri_core.intake.splits import TRAIN, VALIDATION
from petri_core.models.bundle import Encoding, Member
from petri_core.models.heads import Features
from petri_core.reports.account import figure
from petri_core.reports.page.blocks import Block, Figure, Grid, Text
from petri_core.reports.page.facts import in_order, labels_of
from petri_core.reports.page.mistakes import varied
from petri_core.reports.page.study import Study, scores_behind
from petri_core.scoring.answers import likeliest, renamed
from petri_core.scoring.classifier import FLOOR
from petri_core.storage.tables import Model
from petri_core.text import counted, fold, listed
from petri_core.training.linear import fit_linear

RARE = 50
"""The classification paper's line between rare classes and the rest."""
MOST_PHOTOS, COMPONENTS, GROUPS = 4000, 200, 4


@dataclass(frozen=True)
class Tangles:
    diagnosis: Diagnosis
    source: str
    """The answers that it rests on."""


class Untangler:
    """Diagnoses each model once."""

    def __init__(self) -> None:
        self._found: dict[str, Tangles] = {}
        self._refitted: dict[Encoding, Tangles] = {}

    def __call__(self, study: Study) -> Tangles:
        member, *others = study.night.bundle(study.model).manifest.members
        if others or member.head != "linear":
            tangles = _validated(study)
        elif (answers := _left_out_answers(study)) is not None:
            tangles = _left_out(study, member, answers)
        else:
            tangles = self._refitted.get(member.encoding) or _left_out(study, member, None)
            self._refitted[member.encoding] = tangles
        self._found[study.model.version] = tangles
        return tangles

    def entangled(self, model: Model) -> list[Pair]:
        """Empty for a model that has not been diagnosed."""
        tangles = self._found.get(model.version)
        return tangles.diagnosis.entangled if tangles else []


def _left_out_answers(study: Study) -> dict[str, str] | None:
    """By photo. A probe lists its mistakes as suspect labels; None if the list was cut short."""
    night = study.night
    suspects = night.bundle(study.model).manifest.training.get("suspects")
    fitted = load_snapshot(night.lab, study.model.snapshot or "").part(TRAIN, VALIDATION)
    if suspects is None or len(suspects) >= SHARE * len(fitted):
        return None
    answers = {e.sha256: e.label for e in fitted} | {sha256: said for sha256, said, _ in suspects}
    return {sha256: night.names.name(answer) for sha256, answer in answers.items()}


def _left_out(study: Study, member: Member, answers: Mapping[str, str] | None) -> Tangles:
    """Without `answers`, a probe like it is fitted to give them."""
    known = study.night.snapshot.part(TRAIN, VALIDATION)
    known = [example for example in known if answers is None or example.sha256 in answers]
    examples = [known[row] for row in varied(range(len(known)), labels_of(known), MOST_PHOTOS)]
    features = study.features(hashes_of(examples), member)[:, 0]
    labels, plates = labels_of(examples), plates_of(examples)
    if answers is None:
        classes, numbers = np.unique(labels, return_inverse=True)
        groups = [_reduced(group) for group in np.array_split(features, GROUPS, axis=1)]
        widths = [group.shape[1] for group in groups]
        head = fit_linear(np.hstack(groups), widths, numbers, plates, len(classes))
        said = classes[head.left_out.argmax(axis=1)].tolist()
    else:
        said = [answers[example.sha256] for example in examples]
    source = (
        f"{counted(len(set(plates)), 'training and validation plate')}, each answered by "
        f"{'a fit' if answers else 'a quick refit'} that left it out. No held-out plate was used"
    )
    return Tangles(diagnose(labels, said, plates, features), source)


def _reduced(features: Features) -> Features:
    """With many photos, their main components fit nearly as well and far sooner."""
    if min(features.shape) <= 4 * COMPONENTS:
        return features
    x = features.astype(np.float32)
    x /= x.std(axis=0) + 1e-6
    reduced: Features = PCA(COMPONENTS, iterated_power=1, random_state=0).fit_transform(x)
    return reduced


def _validated(study: Study) -> Tangles:
    night = study.night
    manifest = night.bundle(study.model).manifest
    examples = [e for e in night.snapshot.part(VALIDATION) if e.sha256 in manifest.validation]
    chances = [
        renamed(
            dict(zip(manifest.classes, manifest.validation[e.sha256], strict=True)),
            night.names.name,
        )
        for e in examples
    ]
    plates = len(set(plates_of(examples)))
    source = f"{counted(plates, 'validation plate')}. No held-out plate was used"
    if plates < FEWEST * len(night.classes):
        examples, chances = [*examples, *night.held_out], [*chances, *study.chances]
        source = (
            f"the held-out plates as well as the {counted(plates, 'validation plate')}, which "
            "alone are too few. Acting on it makes later held-out scores a little too kind"
        )
    scores = scores_behind([list(chance.values()) for chance in chances], FLOOR)
    answers = list(map(likeliest, chances))
    return Tangles(diagnose(labels_of(examples), answers, plates_of(examples), scores), source)


def tangle_figure(
    tangles: Tangles, merged: Mapping[str, Sequence[str]] | None, noun: str = "plate"
) -> Figure:
    """`merged` is the setting `merge_classes`, or None where it does not apply."""
    diagnosis, basis = tangles.diagnosis, Text(f"This rests on {tangles.source}.")
    if not diagnosis.pairs:
        none = (
            f"None. A pair would be listed here if {MIXED_SHARE:.0%} of one's {noun}s, and at "
            "least two, were taken for the other."
        )
        return Figure(none, [basis])
    rows = [
        [
            pair.mistaken,
            pair.taken_for,
            f"{pair.share:.0%} of {pair.plates[0]:,}",
            "too few to try"
            if pair.balanced is None
            else f"{pair.balanced:.0%} wrong, with {min(*pair.plates, MOST)} of each",
            _cause(pair, noun),
            f"{pair.merged_score - diagnosis.score:+.3f}" if pair.merged_score else "–",
        ]
        for pair in sorted(
            diagnosis.pairs, key=lambda p: (p.cause != "likeness", p.balanced is None)
        )
    ]
    header = ["Class", "Taken for", "How often", "After balancing", "Cause", "Score if merged"]
    blocks: list[Block] = [Grid(header, rows, "words")]
    if diagnosis.merges:
        groups = "; ".join(listed(in_order(group), 20) for group in diagnosis.merges)
        blocks.append(
            Text(
                f"Merging {groups} would take the score on these {noun}s from "
                f"{figure(diagnosis.score)} to {figure(diagnosis.merged_score)}. That makes the "
                "question easier, not the model better."
            )
        )
    if diagnosis.merges and merged is not None:
        where = "in place of the [merge_classes] in" if merged else "at the end of"
        how = (
            f"If your lab need not tell them apart, put this {where} petri.toml. No label changes."
        )
        blocks += [Text(how), Text(merge_setting(diagnosis.merges, merged), "code")]
    return Figure(
        f"For each pair that gets mixed up, a small model was trained again on equally many "
        f"{noun}s of both. If it still errs (guessing errs half the time), the two look alike and "
        "are called entangled. If not, or if small numbers explain its errors, the cause is "
        "rarity.",
        [*blocks, basis],
    )


def _cause(pair: Pair, noun: str) -> str:
    smaller = pair.mistaken if pair.plates[0] <= pair.plates[1] else pair.taken_for
    if pair.cause == "rarity":
        cause = "Too rare to tell" if pair.balanced is None else "Rarity"
        return f"{cause}. Add more {noun}s of {smaller}."
    if pair.cause == "neither":
        return "Neither: they can be told apart, so another model may do better."
    if min(pair.plates) < RARE:
        return f"Likeness: entangled. With so few {noun}s, more of {smaller} may still help."
    return f"Likeness: entangled. More {noun}s will help little; check their labels."


def merge_setting(groups: Sequence[Sequence[str]], merged: Mapping[str, Sequence[str]]) -> str:
    """The whole table, since TOML allows it only once, and a class may join only one line."""
    table = {fold(whole): (whole, list(parts)) for whole, parts in merged.items()}
    for group in map(in_order, groups):
        parts = []
        for name in group:
            parts += table.pop(fold(name), (name, [name]))[1]
        # A merged class may have plates under its own name too.
        parts += [name for name in group if name not in parts]
        whole = " or ".join(group)
        table[fold(whole)] = whole, parts
    return tomli_w.dumps({"merge_classes": dict(table.values())})
