"""Text as people read it: names that look the same, and counts and lists in a sentence."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")
# A hyphen at the end is a sign (Gram-), and a mark between digits is part of a number (1.5).
_SEPARATOR = re.compile(r"(?<!\d)[._ ]|[._ ](?!\d)|(?<=[^\W\d])-(?=\w)")


@lru_cache(4096)  # a few class names, each asked for once a photo
def tidy(text: str) -> str:
    """Without the differences that nobody can see."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def fold(name: str) -> str:
    return tidy(name).casefold()


def bare(name: str) -> str:
    return _SEPARATOR.sub("", fold(name))


def counted(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def listed(names: Sequence[str], most: int = 8) -> str:
    """`a, b and c`. A long list ends with how many more there are."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
