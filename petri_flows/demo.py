"""Three nights on drawn plates, through a real server and real workers."""

import os
import shlex
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from PIL import Image
from sqlalchemy import text

from petri_core.errors import PetriError
from petri_core.lab import open_lab
from petri_core.reports.account import aligned, figure
from petri_core.settings import home, load_settings
from petri_core.synthetic.plates import CLASS_NAMES, draw_plate
from petri_flows.local import local_services
from petri_flows.night import retrain_now

# What staff upload before each night: labelled plates of each class, and unlabelled ones of each.
NIGHTS = {
    "a first batch of labels": ((22, 16, 12), 2),
    "more labels, with a new class": ((8, 8, 8, 14), 1),
    "nothing new": ((), 0),
}
QUERY = """SELECT object_key, label, confidence, needs_review, model_version
FROM current_predictions ORDER BY object_key"""


def play(say: Callable[[str], None], keep: Path | None) -> None:
    with ExitStack() as stack:
        _move_to(
            keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="petri-demo-")))
        )
        lab = open_lab()
        say("Starting a Prefect server and two workers. All plates in this demo are drawn.")
        services = stack.enter_context(local_services(lab, 0, scheduled=False))
        say(f"Watch at {services.address}")
        seeds = count()
        for number, (title, (labelled, unlabelled)) in enumerate(NIGHTS.items(), 1):
            say(f"\n=== Night {number}: {title} ===")
            _upload(seeds, labelled, unlabelled)
            say(retrain_now(lab, "classify", ["dinov2-probe"]).text())
        say(f"\n=== What other systems read ===\n{QUERY};\n")
        with lab.db.reading() as session:
            result = session.execute(text(QUERY))
            header = list(result.keys())
            rows = [[key, label, figure(p), str(bool(r)), v] for key, label, p, r, v in result]
        say(aligned(header, rows))
    if keep:
        say(f"\nTo open the last report: PETRI_HOME={shlex.quote(str(home()))} petri report")
    else:
        say("\nThe demo's files are deleted. To keep them and its reports: petri demo --keep DIR")


def _move_to(folder: Path) -> None:
    """The demo must never reach the lab's own bucket or database."""
    if folder.exists() and any(folder.iterdir()):
        raise PetriError(f"{folder} is not empty. Give the demo a folder of its own.")
    weights = load_settings().weights_folder
    for variable in [name for name in os.environ if name.upper().startswith("PETRI_")]:
        del os.environ[variable]
    os.environ["PETRI_HOME"] = str(folder)
    if weights:
        os.environ["PETRI_WEIGHTS_FOLDER"] = str(weights)


def _upload(seeds: Iterator[int], labelled: Sequence[int], unlabelled: int) -> None:
    for index, plates in enumerate(labelled):
        name = CLASS_NAMES[index]
        for folder in [f"labelled/{name}"] * plates + [f"unlabelled/truly-{name}"] * unlabelled:
            seed = next(seeds)
            path = home() / "bucket" / folder / f"plate-{seed:03}.jpg"
            path.parent.mkdir(exist_ok=True)
            Image.fromarray(draw_plate(seed, index).rgb).save(path, quality=90)
