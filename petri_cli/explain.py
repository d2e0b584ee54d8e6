"""The command that shows why a model answers as it does."""

import typer

app = typer.Typer()
