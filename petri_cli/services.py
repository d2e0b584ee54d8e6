"""Commands that start things: the local server, a worker, the deployments and the demo."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from petri_core.errors import PetriError

app = typer.Typer()


@app.command()
def up(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="[default: 4200]")] = None,
) -> None:
    """Run the Prefect server and both workers here, until Ctrl-C."""
    from petri_core.lab import open_lab
    from petri_flows.local import local_services
    from petri_flows.supervisor import keep_running

    lab = open_lab()
    if lab.settings.server_url:
        raise PetriError("server_url names another server. Run `petri worker` for that one.")
    typer.echo("Starting the server and the workers.", err=True)
    port = lab.settings.ui_port if port is None else port
    with suppress(KeyboardInterrupt), local_services(lab, port) as services:
        print(f"Prefect UI: {services.address}")
        print(f"Bucket:     {lab.bucket.address}")
        if not services.card:
            print("There is no card here, so the gpu worker trains on the processor.")
        print("Press Ctrl-C to stop.")
        keep_running(services.processes)
    print("Stopped.")


@app.command()
def deploy() -> None:
    """Register the flows with the server in PETRI_SERVER_URL."""
    from petri_core.lab import open_lab

    address = _use_named_server()
    from petri_flows import deployments
    from petri_flows.remote import connected

    with connected(address):
        deployments.deploy(open_lab().settings)
    print(f"The flows are registered at {address}.")


@app.command()
def worker(pool: Literal["cpu", "gpu"]) -> None:
    """Run one worker for the server in PETRI_SERVER_URL."""
    from petri_core.candidates.cards import note_card
    from petri_core.lab import open_lab
    from petri_flows.local import worker_command

    _use_named_server()
    lab = open_lab()
    if pool == "gpu" and not note_card(lab):
        print("There is no card here, so this worker trains on the processor.")
    command = worker_command(pool)
    os.execv(command[0], command)


@app.command()
def demo(
    keep: Annotated[Path | None, typer.Option(help="Play in this new folder, and keep it.")] = None,
) -> None:
    """Play three nights on drawn plates, in a home of their own."""
    from petri_flows.demo import play

    play(print, keep)


def _use_named_server() -> str:
    from petri_core.settings import load_settings
    from petri_flows.server import point_at, running_server

    settings = load_settings()
    if not settings.server_url or not (address := running_server(settings)):
        raise PetriError("Set PETRI_SERVER_URL to the Prefect server's address, or use `petri up`.")
    point_at(address, own=False)
    return address
