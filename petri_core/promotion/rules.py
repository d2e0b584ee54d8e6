"""The gate's settings."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class GateRules:
    max_p: float = 0.2
    """The largest chance of luck at which a gain counts. 1 means that any higher score wins."""
    max_class_loss: float = 0.2
    """How much F1 a well-measured class may lose."""
    class_plates: int = 10
    """Held-out plates from which a class is well measured."""

    def __post_init__(self) -> None:
        if not 0 < self.max_p <= 1:
            raise ValueError("max_p must be above 0 and at most 1")
        if not 0 <= self.max_class_loss <= 1:
            raise ValueError("max_class_loss must be from 0 to 1")
        if self.class_plates < 1:
            raise ValueError("class_plates must be at least 1")
