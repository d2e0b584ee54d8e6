"""Writes a retrain's report to the bucket. A night that keeps the last one imports little."""

import logging

from petri_core.errors import PetriError, explained
from petri_core.fingerprint import fingerprint
from petri_core.intake.snapshot import Snapshot
from petri_core.lab import Lab
from petri_core.promotion.comparison import Comparison, last_verdict
from petri_core.promotion.registry import reign
from petri_core.reports.account import Account
from petri_core.reports.page.shelf import newest_report, report_key
from petri_core.storage.database import note, noted
from petri_core.storage.tables import now
from petri_core.text import listed

log = logging.getLogger(__name__)


def publish_report(
    lab: Lab, account: Account, snapshot: Snapshot, comparison: Comparison | None
) -> bool:
    """Adds the report's place and main figures to `account`. Returns False rather than fail."""
    try:
        state = _state(lab, account, snapshot, comparison)
        with lab.db.reading() as session:
            last = noted(session, f"report {snapshot.task}")
        if last.get("of") != state or not keep_last_report(lab, account, snapshot.task):
            _write(lab, account, snapshot, comparison, state)
    except Exception as error:
        log.warning("The report was not written.", exc_info=not isinstance(error, PetriError))
        account.to_do.append(f"The report was not written. {explained(error)}")
        return False
    return True


def keep_last_report(lab: Lab, account: Account, task: str) -> bool:
    """Points `account` to it, and returns whether it is still there."""
    with lab.db.reading() as session:
        last = noted(session, f"report {task}")
    if not last or last["key"] != newest_report(lab, task):
        return False
    account.to_do += last["warnings"]
    account.notes.append(f"The last report still holds: {last['key']}.")
    return True


def _state(lab: Lab, account: Account, snapshot: Snapshot, comparison: Comparison | None) -> str:
    """Stands for what a report shows. It is the same on a night of change and on the next."""
    current, verdict = reign(lab, snapshot.task), last_verdict(lab, snapshot.task)
    return fingerprint(
        snapshot.name,
        [current.version, current.pinned, verdict and verdict.id],
        comparison and [[c.model and c.model.version, c.failure] for c in comparison.candidates],
        [table.rows for table in account.tables if table.header[0] in ("File", "Photo")],
    )


def _write(
    lab: Lab, account: Account, snapshot: Snapshot, comparison: Comparison | None, state: str
) -> None:
    from threadpoolctl import threadpool_limits

    from petri_core.reports.page.contents import gather
    from petri_core.reports.page.facts import Night
    from petri_core.reports.page.render import render
    from petri_core.reports.page.summary import add_summary

    log.info("Writing the report.")
    night, moment = Night(lab, account, snapshot, comparison), now()
    # The sums are small. Threads would mostly wait for each other, on a busy worker for minutes.
    with threadpool_limits(1):
        contents = gather(night)
    warnings = [f"{warning.what} {warning.why}" for warning in contents.warnings]
    key = report_key(snapshot.task, moment, promoted=night.promoted)
    lab.bucket.write(key, render(night, contents, moment))
    with lab.db.writing() as session:
        note(session, f"report {snapshot.task}", of=state, key=key, warnings=warnings)
    for warning in warnings:
        account.alert(warning)
    option = f" --task {snapshot.task}" * (snapshot.task != "classify")
    account.notes.append(f"The report is {key} in the bucket. `petri report{option}` opens it.")
    if missing := list(dict.fromkeys(contents.missing)):
        account.notes.append(f"It lacks some figures, and says why: {listed(missing)}.")
    try:
        add_summary(account, night)
    except Exception:
        log.warning("The run's artifact lacks the report's figures.", exc_info=True)
