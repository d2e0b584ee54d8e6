"""Names that follow from content."""

import hashlib
import json


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(*parts: object) -> str:
    """A short, stable name for JSON-like values."""
    return sha256(json.dumps(parts, sort_keys=True).encode())[:20]
