"""Options that several commands share. Give each a default of None (False for `Json`)."""

from pathlib import Path
from typing import Annotated

import typer

Server = Annotated[
    str | None,
    typer.Option(
        "--server",
        envvar="SAYSO_SERVER",
        metavar="ADDR",
        help="The sidecar, if not the local one: HOST[:PORT], https://HOST[:PORT] or unix:PATH.",
    ),
]
Token = Annotated[
    str | None,
    typer.Option(
        "--token",
        envvar="SAYSO_TOKEN",
        metavar="TOKEN",
        help="Your token. Prefer the variable: other users can see a command line.",
    ),
]
DataDir = Annotated[
    Path | None,
    typer.Option(
        "--data-dir",
        envvar="SAYSO_DATA_DIR",
        metavar="DIR",
        help="The local sidecar's data directory, if not .sayso.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ActionId = Annotated[
    str, typer.Argument(metavar="ID", help="The action's id, or at least its first 4 characters.")
]
