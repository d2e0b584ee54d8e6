"""An order in which a large class cannot crowd the small ones out of the first few."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import zip_longest
from typing import TypeVar

T = TypeVar("T")


def in_turns(items: Iterable[T], class_of: Callable[[T], str]) -> list[T]:
    """The first of each class, then the second of each, and so on."""
    by_class = defaultdict(list)
    for item in items:
        by_class[class_of(item)].append(item)
    return [item for turn in zip_longest(*by_class.values()) for item in turn if item is not None]
