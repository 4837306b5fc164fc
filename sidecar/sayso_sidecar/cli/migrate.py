"""`sayso migrate`."""

import asyncio
from typing import Annotated

import typer

from sayso_sidecar.store import schema
from sayso_sidecar.text import visible


def migrate(
    database_url: Annotated[
        str,
        typer.Option(
            envvar="SAYSO_DATABASE_URL", metavar="URL", help="As the role that owns the schema."
        ),
    ],
    grant: Annotated[
        str | None,
        typer.Option(metavar="ROLE", help="Let this role use the tables, but not change them."),
    ] = None,
) -> None:
    """Bring a database's schema up to date."""
    asyncio.run(schema.migrate(database_url, grant))
    print(f"The schema is at version {schema.LATEST}.")
    if grant:
        print(f"Sidecars can connect as {visible(grant)}.")
