"""Whether the `gpu` pool has a card. Its workers say so; the night that plans for them reads it."""

import os
import shutil
import subprocess

from petri_core.lab import Lab
from petri_core.storage.database import note, noted


def has_card() -> bool:
    """Asks the driver, since importing torch takes seconds."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not hidden and (program := shutil.which("nvidia-smi")):
        return "GPU 0" in subprocess.run([program, "-L"], capture_output=True, text=True).stdout
    return False


def note_card(lab: Lab) -> bool:
    """Called on a worker of the `gpu` pool."""
    card = has_card()
    with lab.db.writing() as session:
        note(session, "gpu pool", card=card)
    return card


def pool_has_card(lab: Lab) -> bool:
    with lab.db.reading() as session:
        return bool(noted(session, "gpu pool").get("card"))
