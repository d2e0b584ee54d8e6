"""The accounts of backing up and pruning."""

from petri_core.reports.account import Account
from petri_core.text import counted, listed
from petri_core.upkeep.backup import Backup
from petri_core.upkeep.prune import Pruned


def backup_account(backup: Backup) -> Account:
    files = counted(backup.files, "file")
    return Account(f"Backed up the records and {files} ({backup.copied:,} new) to {backup.folder}.")


def pruning_account(pruned: Pruned | None) -> Account:
    if pruned is None:
        return Account("A retrain or a backup is running, so nothing was deleted this time.")
    account = Account(
        f"Deleted {counted(len(pruned.models), 'old candidate')}, {counted(pruned.files, 'file')} "
        f"and the cached features of {counted(pruned.features, 'photo')}."
    )
    account.notes += [f"Deleted: {listed(pruned.models, 30)}."] if pruned.models else []
    return account
