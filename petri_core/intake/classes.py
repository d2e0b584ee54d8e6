"""Class names: when two spellings are one class, and when one looks like a slip."""

from collections import Counter
from collections.abc import Collection, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from petri_core.storage.database import noted
from petri_core.storage.tables import Spelling
from petri_core.text import bare, fold, tidy


class ClassNames:
    """The spellings seen so far, oldest first."""

    def __init__(self, session: Session) -> None:
        self._session = session
        spellings = session.scalars(select(Spelling).order_by(Spelling.id))
        self._spellings = {spelling.folded: spelling for spelling in spellings}
        merges = noted(session, "merge_classes").get("merges", {})
        self._merged = {
            fold(self.spelt(part)): self.spelt(whole)
            for whole, parts in merges.items()
            for part in (whole, *parts)
        }

    def name(self, written: str) -> str:
        """The class that models learn and answer: today's, after the setting `merge_classes`."""
        name = self.spelt(written)
        return self._merged.get(fold(name), name)

    def spelt(self, written: str) -> str:
        """Today's name of the class, as staff label it."""
        spelling = self._spellings.get(fold(written))
        return spelling.name if spelling else tidy(written)

    def learn(self, written: Sequence[str]) -> None:
        """Of new spellings that arrive together, the commoner counts as the earlier."""
        first = {fold(text): tidy(text) for text in reversed(written)}
        for folded, _ in Counter(map(fold, written)).most_common():
            if folded not in self._spellings:
                self._spellings[folded] = Spelling(folded=folded, name=first[folded])
                self._session.add(self._spellings[folded])

    def rename(self, old: str, new: str) -> None:
        """Also confirms `new` as a class of its own. `old` may equal it."""
        self.learn([new])
        merged = {self.spelt(old), self.spelt(new)}
        for spelling in self._spellings.values():
            if spelling.name in merged:
                spelling.name, spelling.confirmed = tidy(new), True

    def likely_typos(
        self, in_use: Collection[str], established: Collection[str | None]
    ) -> dict[str, str]:
        """Each class that differs from another only in punctuation, with the one that is meant.

        That is one that already labels photos, or else the older.
        """
        meant_by: dict[str, str] = {}
        typos = {}
        for spelling in sorted(self._spellings.values(), key=lambda s: s.name not in established):
            if spelling.name in in_use:
                meant = meant_by.setdefault(bare(spelling.name), spelling.name)
                if meant != spelling.name and not spelling.confirmed:
                    typos[spelling.name] = meant
        return typos
