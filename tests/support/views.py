"""The views' contents, in a form that is equal on both databases."""

import json
from datetime import UTC, datetime

from petri_core.storage.tables import VIEWS


def all_views(bench):
    return {
        view: sorted((_plain(row._asdict()) for row in bench.sql(f"SELECT * FROM {view}")), key=str)
        for view in VIEWS
    }


def _plain(row):
    for name, value in row.items():
        if isinstance(value, str) and name.endswith("_at"):
            value = datetime.fromisoformat(value).replace(tzinfo=UTC)
        if isinstance(value, str) and name in ("probabilities", "numbers"):
            value = json.loads(value)
        if isinstance(value, datetime):
            value = value.astimezone(UTC).isoformat()
        row[name] = int(value) if isinstance(value, bool) else value
    return json.loads(json.dumps(row, sort_keys=True))
