"""Commands for whoever looks after the installation."""

from pathlib import Path
from typing import Annotated

import typer

from petri_cli.output import print_account
from petri_core.errors import PetriError

app = typer.Typer()


@app.command()
def doctor() -> None:
    """Check all that a night needs, and name each fault's remedy."""
    from petri_core.reports.account import aligned
    from petri_core.upkeep.doctor import examine
    from petri_flows.doctor import examine_server

    findings, settings = examine()
    findings += examine_server(settings) if settings else []
    rows = [[f.check, "ok" if f.sound else "FAULT", f.detail] for f in findings]
    print(aligned(["check", "result", "detail"], rows))
    if not all(finding.sound for finding in findings):
        raise typer.Exit(1)


@app.command()
def backup(path: Annotated[Path, typer.Argument(help="A folder. Later backups reuse it.")]) -> None:
    """Copy photos, labels, models and answers into a folder."""
    from petri_core.lab import open_lab
    from petri_core.reports.upkeep import backup_account
    from petri_core.upkeep.backup import back_up

    print_account(backup_account(back_up(open_lab(), path.absolute())))


@app.command()
def restore(
    path: Annotated[Path, typer.Argument(help="The backup folder, or one backup inside it.")],
    files_only: Annotated[
        bool, typer.Option("--files-only", help="Keep the database; put back the bucket's files.")
    ] = False,
) -> None:
    """Bring a backup into an empty lab, of either set-up."""
    from petri_core.lab import open_lab
    from petri_core.text import counted, listed
    from petri_core.upkeep import restore

    restored = (restore.restore_files if files_only else restore.restore)(open_lab(), path)
    records = "" if files_only else "the records and "
    print(f"Restored {records}{counted(restored.files, 'file')} from the backup {restored.name}.")
    if restored.settings_to_copy:
        print(f"This host keeps its own petri.toml. The backup's is {restored.settings_to_copy}.")
    if restored.lost:
        raise PetriError(
            f"The backup's copy of {listed(restored.lost)} is damaged. All else is restored. "
            "Upload those photos again; a retrain replaces a model."
        )


@app.command()
def tidy() -> None:
    """Delete old candidates and unused caches now."""
    from petri_core.lab import open_lab
    from petri_core.reports.upkeep import pruning_account
    from petri_core.upkeep.prune import prune

    print_account(pruning_account(prune(open_lab())))
