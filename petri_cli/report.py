"""The command that opens a retrain's report."""

import typer

app = typer.Typer()
