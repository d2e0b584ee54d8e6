"""The command that readies PostgreSQL and MinIO for a lab."""

import os

import typer

from petri_core.errors import PetriError

app = typer.Typer()

PASSWORDS = (
    "ADMIN_DB_PASSWORD",
    "ADMIN_S3_PASSWORD",
    "SERVER_DB_PASSWORD",
    "READER_PASSWORD",
    "STAFF_PASSWORD",
)


@app.command()
def setup() -> None:
    """Make the databases, the bucket and their accounts. `make docker` and `make stack` run it."""
    from petri_core.lab import database_url, open_lab
    from petri_core.settings import load_settings
    from petri_core.storage.accounts import set_up_bucket
    from petri_core.storage.roles import set_up_roles

    settings = load_settings()
    if not (settings.database_url and settings.s3_endpoint):
        raise PetriError(
            "Only PostgreSQL and MinIO need setting up. Name them in PETRI_DATABASE_URL and "
            "PETRI_S3_ENDPOINT, or run `make docker`."
        )
    # Variables, not options: every user of a host can read a command line.
    if missing := [name for name in PASSWORDS if not os.environ.get(name)]:
        raise PetriError(f"Set {', '.join(missing)}, or run `make docker` or `make stack`.")
    set_up_roles(
        database_url(settings),
        admin_password=os.environ["ADMIN_DB_PASSWORD"],
        server_password=os.environ["SERVER_DB_PASSWORD"],
        reader_password=os.environ["READER_PASSWORD"],
        timeout=settings.service_timeout,
    )
    set_up_bucket(
        settings,
        admin_password=os.environ["ADMIN_S3_PASSWORD"],
        staff_password=os.environ["STAFF_PASSWORD"],
    )
    lab = open_lab()  # migrates, as the workers' role
    print(f"{lab.db.address} and {lab.bucket.address} are set up.")
