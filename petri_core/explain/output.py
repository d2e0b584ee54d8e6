"""An explanation as a page, as a picture, and as the account of a run."""

import os
from dataclasses import replace
from pathlib import Path

from petri_core.errors import PetriError
from petri_core.explain.explanation import Explanation, Panel, Tile, chance, review_notes
from petri_core.explain.sheet import sheet_of, stacked
from petri_core.fingerprint import sha256
from petri_core.lab import Lab
from petri_core.prepare.photo import to_png
from petri_core.reports.account import Account, Chart, Table
from petri_core.reports.page.html import templates
from petri_core.reports.thumbnails import data_uri, to_jpeg
from petri_core.scoring.files import write_beside
from petri_core.storage.tables import now

FOLDER = "reports/explained"
FORMATS = (".html", ".png")
# It tells an earlier explanation, which may be replaced, from any other file.
MARK = b'<meta name="generator" content="petri explain">'
# An artifact is a row of Prefect's database.
ROWS_IN_A_RUN = 12
LARGE = 600  # px; a picture of a whole plate with marks on it


def prepare_destination(out: Path) -> None:
    """Before the work, which may take minutes."""
    if not (_is_folder(out) or out.suffix.lower() in FORMATS):
        raise PetriError(f"{out} is neither .html nor .png. Give one of those, or a folder.")
    folder = out if _is_folder(out) else out.parent
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise PetriError(f"You may not write in {folder.resolve()}. Give another with --out.")


def write(explanation: Explanation, out: Path) -> Path:
    """`out` is a file or a folder. Any file but an earlier page stays, and ours gets a number."""
    path = out / f"{explanation.name}-explained.html" if _is_folder(out) else out
    if path.suffix.lower() == ".png":
        return write_beside(path, as_png(explanation))
    page = as_page(explanation)
    if path.is_file() and MARK in path.read_bytes()[:1000]:
        path.write_bytes(page)
        return path
    return write_beside(path, page)


def store(lab: Lab, explanation: Explanation) -> str:
    """Returns the page's key. Its hash keeps apart photos of one name."""
    page = as_page(explanation)
    key = f"{FOLDER}/{now().date()}/{explanation.name}-{sha256(page)[:8]}.html"
    lab.bucket.write(key, page)
    return key


def as_page(explanation: Explanation) -> bytes:
    """One file with no script and nothing to fetch, in the report's style."""
    pages = templates(__package__)
    pages.filters |= {"chance": chance, "uri": _uri}
    template = pages.get_template("explanation.html")
    return template.render(it=explanation, large=_is_large).encode(errors="replace")


def as_png(explanation: Explanation) -> bytes:
    """The pictures alone."""
    panels = [panel for panel in explanation.panels if panel.tiles]
    sheets = [sheet_of(panel, 1000 if _is_large(panel) else 320) for panel in panels]
    return to_png(stacked(sheets))


def as_account(explanation: Explanation) -> Account:
    """Its words and figures suit a terminal. A run's artifact shows its pictures too."""
    to_do = review_notes(explanation.record.get("review_reason"))
    notes = [note for note in explanation.notes if note not in to_do]
    account = Account(explanation.headline, to_do=to_do, notes=notes)
    if explanation.chances:
        rows = [[name, chance(value)] for name, value in explanation.chances.items()]
        account.tables.append(Table("The likeliest classes", ["Class", "Probability"], rows))
    for panel in explanation.panels:
        if not panel.tiles:
            account.notes.append(panel.reading)
        elif panel.tiles[0].file and not panel.columns:
            rows = [[*tile.facts.values(), tile.file] for tile in panel.tiles]
            pictures = [data_uri(to_jpeg(tile.picture, 112)) for tile in panel.tiles]
            header = [*panel.tiles[0].facts, "Photo"]
            account.tables.append(Table(panel.title, header, rows, panel.reading, pictures))
        else:
            account.charts.append(_chart(panel))
    return account


def _chart(panel: Panel) -> Chart:
    some = replace(panel, tiles=panel.tiles[:ROWS_IN_A_RUN])
    sheet = sheet_of(some, 700, across=1) if _is_large(panel) else sheet_of(some, 240)
    cut = f" These are the first {ROWS_IN_A_RUN}." * (len(panel.tiles) > ROWS_IN_A_RUN)
    return Chart(panel.title, data_uri(to_jpeg(sheet)), panel.reading + cut)


def _is_folder(out: Path) -> bool:
    return out.is_dir() or not out.suffix


def _is_large(panel: Panel) -> bool:
    return any(len(tile.picture) > LARGE for tile in panel.tiles)


def _uri(tile: Tile) -> str:
    return data_uri(to_jpeg(tile.picture))
