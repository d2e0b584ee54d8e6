"""A panel as one picture."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from petri_core.explain.explanation import Panel, Picture

CAPTION = 26
GAP = 8
ROW_NAME = 190
INK = (28, 37, 48)


def sheet_of(panel: Panel, side: int, across: int = 4) -> Picture:
    """Tiles are `side` high, `across` to a line. Rows of pictures keep their own size."""
    return _rows(panel) if panel.columns else _tiles(panel, side, across)


def stacked(sheets: Sequence[Picture]) -> Picture:
    width = max(sheet.shape[1] for sheet in sheets)
    margins = (((GAP, GAP), (GAP, GAP + width - sheet.shape[1]), (0, 0)) for sheet in sheets)
    pairs = zip(sheets, margins, strict=True)
    return np.vstack([np.pad(sheet, margin, constant_values=255) for sheet, margin in pairs])


def _tiles(panel: Panel, side: int, across: int) -> Picture:
    across = min(across, len(panel.tiles))
    lines = -(-len(panel.tiles) // across)
    sheet = Image.new("RGB", (across * (side + GAP) - GAP, lines * (side + CAPTION)), "white")
    for number, tile in enumerate(panel.tiles):
        left, top = number % across * (side + GAP), number // across * (side + CAPTION)
        factor = side / max(tile.picture.shape[:2])
        width, height = (max(1, round(length * factor)) for length in tile.picture.shape[1::-1])
        sheet.paste(Image.fromarray(tile.picture).resize((width, height)), (left, top))
        _write(sheet, left, top + side + 3, tile.caption)
    return np.asarray(sheet)


def _rows(panel: Panel) -> Picture:
    side, width = panel.tiles[0].picture.shape[:2]
    sheet = Image.new("RGB", (ROW_NAME + width, CAPTION + len(panel.tiles) * (side + 2)), "white")
    for number, column in enumerate(panel.columns):
        _write(sheet, ROW_NAME + number * side + 2, 3, column)
    for number, tile in enumerate(panel.tiles):
        top = CAPTION + number * (side + 2)
        sheet.paste(Image.fromarray(tile.picture), (ROW_NAME, top))
        facts = (f"{term} {value}" for term, value in tile.facts.items())
        _write(sheet, 0, top + side // 3, "\n".join([tile.caption, *facts]))
    return np.asarray(sheet)


def _write(sheet: Image.Image, left: int, top: int, words: str) -> None:
    ImageDraw.Draw(sheet).text((left, top), words, INK, ImageFont.load_default(15))
