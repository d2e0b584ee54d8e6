"""Writes a retrain's report to the bucket."""

from petri_core.intake.snapshot import Snapshot
from petri_core.lab import Lab
from petri_core.promotion.comparison import Comparison
from petri_core.reports.account import Account


def publish_report(
    lab: Lab, account: Account, snapshot: Snapshot, comparison: Comparison | None
) -> None:
    """Adds the report's place and its main figures to `account`."""
