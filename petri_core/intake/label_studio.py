"""Label Studio's JSON export, read as a label sheet. Only people's annotations count."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from petri_core.errors import UnreadableError

# Label Studio stores an uploaded file under its project, with eight characters before its name.
_UPLOADED = re.compile(r"^/data/upload/\d+/(?:[0-9a-f]{8}-)?")
EXPORT_AGAIN = "Export the project from Label Studio as JSON (not JSON-MIN)."


def read_annotations(data: bytes) -> Iterator[tuple[str, str, str, str]]:
    """The place, file, label and hash of each choice that someone submitted."""
    try:
        tasks = json.loads(data)
        if not isinstance(tasks, list) or not any("annotations" in task for task in tasks):
            raise UnreadableError(
                f"It is not Label Studio's list of annotated tasks. {EXPORT_AGAIN}"
            )
        for number, task in enumerate(tasks, 1):
            place, given = f"task {task.get('id', number)}", task["data"]
            file = given.get("file") or _file_in(given["image"])
            for label in dict.fromkeys(_choices(task)):
                yield place, str(file), str(label), str(given.get("sha256", ""))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise UnreadableError(f"It is damaged, or not from Label Studio. {EXPORT_AGAIN}") from None


def _choices(task: Any) -> Iterator[Any]:
    for annotation in task.get("annotations", []):
        if not annotation.get("was_cancelled"):
            for result in annotation["result"]:
                if result.get("type") == "choices":
                    yield from result["value"]["choices"]


def _file_in(image: str) -> str:
    url = urlsplit(image)
    if local := parse_qs(url.query).get("d"):
        return f"/{local[0]}"
    if url.scheme == "s3":  # not escaped, so # and ? belong to the name
        return image
    return _UPLOADED.sub("", unquote(url.path))
