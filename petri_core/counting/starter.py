"""The counter that a fresh install has. `starter_training` makes its weights from drawn plates."""

from pathlib import Path

VERSION = "starter-1"
FILE = Path(__file__).with_name("starter.safetensors")


def weights() -> bytes:
    return FILE.read_bytes()
