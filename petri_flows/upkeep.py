"""Housekeeping that runs by itself. Each docstring is the help in the Prefect UI."""

from prefect import flow

from petri_core.lab import open_lab
from petri_core.reports.account import Account
from petri_core.reports.upkeep import backup_account, pruning_account
from petri_core.text import counted
from petri_core.upkeep.backup import back_up
from petri_core.upkeep.prune import prune
from petri_flows.history import forget_old_runs
from petri_flows.steps import accounted, step


@flow(flow_run_name="tidy")
@accounted
def tidy() -> Account:
    """Deletes old candidates, unused caches and idle runs. It never touches a past champion."""
    account = pruning_account(step(prune)(step(open_lab)()))
    account.notes.append(f"Cleared {counted(step(forget_old_runs)(), 'old run')} from this list.")
    return account


@flow(flow_run_name="backup")
@accounted
def backup() -> Account:
    """Copies photos, labels, models and answers to the backup folder."""
    lab = step(open_lab)()
    if lab.settings.backup_folder is None:
        return Account("There is no backup folder.", to_do=["Ask the admin to set backup_folder."])
    return backup_account(step(back_up)(lab, lab.settings.backup_folder))
