"""The reasons for which an answer or a count needs review."""

from collections.abc import Sequence

NO_DISH = "no_dish"


def review_reason(flaws: Sequence[str], *, unsure: bool, unfamiliar: bool = False) -> str | None:
    doubts = {
        "unsure": unsure,
        "unfamiliar": unfamiliar,
        NO_DISH: NO_DISH in flaws,
        "poor_photo": bool(set(flaws) - {NO_DISH}),
    }
    return ",".join(reason for reason, holds in doubts.items() if holds) or None


def made_unsure(reasons: str | None) -> str:
    """For an answer that a withdrawn model gave, and that cannot be given again."""
    return ",".join(dict.fromkeys(["unsure", *filter(None, (reasons or "").split(","))]))
