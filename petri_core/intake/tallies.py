"""Counts as people write them: in a cell, as a folder's name, or as a MicrobIA segment's type."""

import re

from petri_core.errors import UnreadableError
from petri_core.intake.limits import MAX_COLONIES
from petri_core.text import bare, tidy

# Without case, spaces or punctuation.
TOO_MANY_WORDS = {"tntc", "tmtc", "toomany", "toomanytocount", "toonumeroustocount"}
TOO_MANY_WORDS |= {"uncountable", "lawn", "confluent", "confluential", "overgrown"}
NO_GROWTH_WORDS = {"ng", "nogrowth", "empty"}
_NUMBERS = ("outlier", "one", "two", "three", "four", "five", "six")
_SEGMENT = re.compile(rf"(\d{{1,2}}|{'|'.join(_NUMBERS)})-?(?:colony|colonies|s)?")


def read_count(text: str) -> int | None:
    """None is too many."""
    text = tidy(text).replace("−", "-")
    if bare(text) in TOO_MANY_WORDS or re.fullmatch(r"-1([.,]0+)?|[>≥]=? ?\d{3,}|\d{3,}\+", text):
        return None
    if bare(text) in NO_GROWTH_WORDS:
        return 0
    if re.fullmatch(r"[1-9](,(?!000)|\d?[ '])\d{3}", text):
        text = re.sub(r"\D", "", text)
    elif re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise UnreadableError(
            f"In {text}, the mark could be for decimals or for thousands. Write a whole number "
            "with no mark."
        )
    whole = re.fullmatch(r"(\d{1,9})([.,]0*)?", text)
    if not whole or int(whole[1]) > MAX_COLONIES:
        raise UnreadableError(
            f"{text} is not a count. Write a whole number up to {MAX_COLONIES:,}, or TNTC."
        )
    return int(whole[1])


def segment_count(name: str) -> int | None:
    """The colonies that `2_colonies`, `Two-colonies` or `2` stands for; 0 for `Outlier`."""
    found = _SEGMENT.fullmatch(bare(name))
    return found and (int(found[1]) if found[1].isdigit() else _NUMBERS.index(found[1]))
