"""The segments that `petri study` runs on."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import URL

from petri_core.candidates.marked import segments_of
from petri_core.counting.segments import Segments
from petri_core.intake.add import add_files
from petri_core.intake.catalogue import take_in
from petri_core.intake.snapshot import current_examples
from petri_core.lab import Lab
from petri_core.promotion.registry import dish_finder
from petri_core.scoring.features import StoredPhotos
from petri_core.settings import load_settings
from petri_core.storage.bucket import FolderBucket
from petri_core.storage.database import Database
from petri_core.text import counted

log = logging.getLogger(__name__)


def labs_segments(lab: Lab) -> Segments:
    """All that the labels under colonies/ give."""
    if (problems := take_in(lab).problems).count:
        key, problem = problems.first[0]
        log.warning(f"Problems with {counted(problems.count, 'file')}, such as {key}: {problem}")
    with lab.db.reading() as session:
        examples = current_examples(session, "count")
    finder = dish_finder(lab)
    return segments_of(StoredPhotos(lab, finder.read), finder, examples)


def local_segments(paths: Sequence[Path]) -> Segments:
    """Read by a temporary lab, so that files mean here what they would under colonies/."""
    settings = load_settings()
    with tempfile.TemporaryDirectory() as folder:
        db = Database(URL.create("sqlite", database=f"{folder}/db"), timeout=1)
        db.migrate()
        lab = Lab(settings, FolderBucket(Path(folder, "bucket")), db)
        for file, why in add_files(lab, "colonies", paths).refused:
            log.warning(f"{file} is left out. {why}")
        return labs_segments(lab)
