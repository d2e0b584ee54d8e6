"""Takes a task's champion through the photos that wait for it, new ones first."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from petri_core.lab import Lab
from petri_core.progress import Progress
from petri_core.promotion.registry import reign
from petri_core.storage.sharing import work_off
from petri_core.storage.tables import Champion, Model, Upload

log = logging.getLogger(__name__)

BATCH = 64
SCORABLE = (Upload.area == "unlabelled", Upload.kind == "photo", Upload.unreadable.is_(None))

Recorder = Callable[[Session, Sequence[Upload]], None]
"""Stores the answers for those of a batch that are still due."""
Answerer = Callable[[Sequence[Upload]], Recorder]


@dataclass(frozen=True)
class Backlog:
    task: str
    due: ColumnElement[bool]
    answer_id: InstrumentedAttribute[int | None]
    answerer: Callable[[Lab, Model], Answerer]
    """Loads a model."""

    def size(self, lab: Lab) -> int:
        with lab.db.reading() as session:
            return session.scalar(select(func.count(Upload.id)).where(*SCORABLE, self.due)) or 0

    def clear(self, lab: Lab, *, lead: bool = True) -> Model | None:
        """Starts over whenever the champion changes, so that no answer comes from a former one."""
        while (model := reign(lab, self.task).model) and not self._clear_with(lab, model, lead):
            log.info("The champion has changed; going on with the new one.")
        return model

    def _clear_with(self, lab: Lab, model: Model, lead: bool) -> bool:
        """Returns whether `model` stayed the champion to the end."""
        answerer = cache(lambda: self.answerer(lab, model))
        return all(
            self._clear_part(lab, model, answerer, (*SCORABLE, self.due, part), lead)
            for part in (self.answer_id.is_(None), self.answer_id.is_not(None))
        )

    def _clear_part(
        self,
        lab: Lab,
        model: Model,
        answerer: Callable[[], Answerer],
        due: Sequence[ColumnElement[bool]],
        lead: bool,
    ) -> bool:
        # Shares go by id, so workers that look at different moments still agree on them.
        with lab.db.reading() as session:
            shares = Counter(id_ // BATCH for id_ in session.scalars(select(Upload.id).where(*due)))
        progress = Progress(log, "Through", shares.total(), "photo")

        def work(share: int) -> bool:
            within = Upload.id.between(share * BATCH, (share + 1) * BATCH - 1)
            waiting = select(Upload).where(*due, within).order_by(Upload.id)
            with lab.db.reading() as session:
                batch = session.scalars(waiting).all()
            if batch:
                record = answerer()(batch)
                with lab.db.writing() as session:
                    if session.get_one(Champion, self.task).version != model.version:
                        return False
                    answered = waiting.where(Upload.id.in_(upload.id for upload in batch))
                    record(session, session.scalars(answered).all())
            progress.advance(shares[share])
            return True

        return work_off(lab.db, self.task, sorted(shares), work, lead=lead)
