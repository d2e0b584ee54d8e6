"""Where reports lie in the bucket, and which of them are worth keeping."""

import re
from datetime import UTC, datetime

from petri_core.lab import Lab
from petri_core.storage.tables import Model

FOLDER = "reports/retrains"
WORKINGS = "system/reports"
_TIME = "%Y-%m-%d-%H%M%SZ"
_KEY = re.compile(rf"{FOLDER}/([a-z]+)-(\d{{4}}-\d\d-\d\d-\d{{6}}Z)(-promoted)?\.html")


def report_key(task: str, moment: datetime, *, promoted: bool) -> str:
    return f"{FOLDER}/{task}-{moment.astimezone(UTC):{_TIME}}{'-promoted' * promoted}.html"


def workings_key(model: Model) -> str:
    """What was worked out about a model for its first report, and serves every later one."""
    return f"{WORKINGS}/{model.manifest_sha256}.json"


def newest_report(lab: Lab, task: str) -> str | None:
    return max((found[0] for found in _stored(lab) if found[1] == task), default=None)


def old_reports(lab: Lab, before: datetime) -> set[str]:
    """Never a task's newest, nor one of a promotion, which is the record of why it was made."""
    stored = _stored(lab)
    newest = {found[1]: found[0] for found in stored}
    limit = f"{before.astimezone(UTC):{_TIME}}"
    old = {found[0] for found in stored if found[2] <= limit and not found[3]}
    return old - set(newest.values())


def _stored(lab: Lab) -> list[re.Match[str]]:
    keys = sorted(entry.key for entry in lab.bucket.entries(FOLDER))
    return [found for key in keys if (found := _KEY.fullmatch(key))]
