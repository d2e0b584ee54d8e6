"""What a report is about: one night's plates, models and decision."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from petri_core.intake.classes import ClassNames
from petri_core.intake.snapshot import Example, Snapshot
from petri_core.intake.splits import HELD_OUT
from petri_core.lab import Lab
from petri_core.models.bundle import Bundle
from petri_core.promotion.comparison import Comparison, last_verdict
from petri_core.promotion.registry import reign
from petri_core.promotion.store import load_bundle
from petri_core.reports.account import Account
from petri_core.reports.file_names import file_of
from petri_core.reports.page.blocks import Card
from petri_core.reports.thumbnails import data_uri, thumbnails
from petri_core.review.joining import SIZE
from petri_core.storage.tables import Model


class Night:
    def __init__(
        self, lab: Lab, account: Account, snapshot: Snapshot, comparison: Comparison | None
    ) -> None:
        self.lab, self.account, self.snapshot, self.task = lab, account, snapshot, snapshot.task
        self.held_out = snapshot.part(HELD_OUT)
        self.reign = reign(lab, snapshot.task)
        comparison = comparison or Comparison(self.reign, [])
        self.candidates, self.scores = comparison.candidates, comparison.scores
        self.champion = comparison.champion
        """As the night began. None with no sound one."""
        best = comparison.challenger
        self.challenger = best if best and best.version != comparison.before.version else None
        """None when the champion is itself the best candidate."""
        last = last_verdict(lab, snapshot.task) if self.challenger else None
        self.decision = comparison.decision or last
        self.promoted = bool(comparison.decision and comparison.decision.action == "promoted")
        ranked = [self.challenger, self.champion, *(c.model for c in self.candidates)]
        self.models = list(
            {m.version: m for m in ranked if m and m.version in self.scores}.values()
        )
        """All that were tried on the held-out plates, the challenger and the champion first."""
        self.duel = (self.champion, self.challenger) if self.champion and self.challenger else None
        self._bundles: dict[str, Bundle] = {}

    def role(self, model: Model) -> str:
        if self.challenger and model.version == self.challenger.version:
            return "new champion" if self.promoted else "challenger"
        if self.champion and model.version == self.champion.version:
            return "old champion" if self.promoted else "champion"
        return "withdrawn" if model.withdrawn else ""

    def titled(self, model: Model) -> str:
        role = self.role(model)
        return f"{model.version} ({role})" if role else model.version

    def answers(self, model: Model) -> list[Any]:
        return self.scores[model.version].answers

    def bundle(self, model: Model) -> Bundle:
        if model.version not in self._bundles:
            self._bundles[model.version] = load_bundle(self.lab, model)
        return self._bundles[model.version]

    @cached_property
    def classes(self) -> list[str]:
        """Tonight's, and those that an older model still answers. Figures number them from 1."""
        answered = {answer for model in self.models for answer in self.answers(model)}
        return in_order(answered | set(labels_of(self.snapshot.examples)))

    @cached_property
    def names(self) -> ClassNames:
        with self.lab.db.reading() as session:
            return ClassNames(session)

    def file(self, example: Example) -> str:
        return file_of(self.lab, example.sha256)

    def card(self, example: Example, facts: Sequence[tuple[str, str]]) -> Card:
        (jpeg,) = thumbnails(self.lab, [[example.sha256]], SIZE)
        alt = f"A plate labelled {example.label}"
        return Card(data_uri(jpeg), alt, facts, self.file(example))


def labels_of(examples: Sequence[Example]) -> list[str]:
    return [example.label for example in examples]


def in_order(names: Iterable[str]) -> list[str]:
    """With 5mM before 10mM, so that neighbouring grades lie side by side."""

    def parts(name: str) -> list[Any]:
        pieces = re.split(r"([0-9]{1,15}(?:\.[0-9]{1,15})?)", name.casefold())
        return [float(piece) if place % 2 else piece for place, piece in enumerate(pieces)]

    return sorted(names, key=lambda name: (parts(name), name))
