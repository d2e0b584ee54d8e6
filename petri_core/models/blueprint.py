"""What a bundle must record to build its network again. Imports no torch."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    architecture: str
    """A key of `ARCHITECTURES`."""
    backbone: str = ""
    """A timm model name, for the architectures that start from pretrained weights."""
    size: int
    """The side of the square input, in pixels."""
