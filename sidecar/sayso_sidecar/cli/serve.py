"""`sayso serve`."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from sayso_sidecar.cli.options import DataDir


def serve(
    policy: Annotated[
        Path,
        typer.Option(envvar="SAYSO_POLICY", metavar="FILE", help="Reloaded when it changes."),
    ] = Path("policy.yaml"),
    listen: Annotated[
        str, typer.Option(envvar="SAYSO_LISTEN", metavar="ADDR", help="HOST:PORT or unix:PATH.")
    ] = "127.0.0.1:7297",
    http: Annotated[
        str | None,
        typer.Option(
            envvar="SAYSO_HTTP",
            metavar="ADDR",
            help="Where to serve the web inbox, or `off`. The default is a free local port, "
            "or off with --identities.",
        ),
    ] = None,
    public_url: Annotated[
        str | None,
        typer.Option(
            envvar="SAYSO_PUBLIC_URL", metavar="URL", help="The inbox's address as people see it."
        ),
    ] = None,
    trace_url: Annotated[
        str | None,
        typer.Option(
            envvar="SAYSO_TRACE_URL",
            metavar="URL",
            help="A trace's address in your viewer, with {trace_id} in it.",
        ),
    ] = None,
    database_url: Annotated[
        str | None,
        typer.Option(
            envvar="SAYSO_DATABASE_URL",
            metavar="URL",
            help="Your Postgres. Without it, an embedded one starts in the data directory.",
        ),
    ] = None,
    data_dir: DataDir = None,
    identities: Annotated[
        Path | None,
        typer.Option(
            envvar="SAYSO_IDENTITIES",
            metavar="FILE",
            help="Who may call. Without it, only this machine can, and agents need no token.",
        ),
    ] = None,
    oidc: Annotated[
        Path | None,
        typer.Option(
            envvar="SAYSO_OIDC", metavar="FILE", help="An OpenID Connect provider for reviewers."
        ),
    ] = None,
    pool_size: Annotated[
        int,
        typer.Option(envvar="SAYSO_POOL_SIZE", min=1, metavar="N", help="Database connections."),
    ] = 8,
) -> None:
    """Run the sidecar."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # read at import
    from sayso_sidecar.serve import Settings, run

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %X")
    logging.getLogger("sayso_sidecar").setLevel(logging.INFO)
    run(
        Settings(
            policy=policy,
            listen=listen,
            database_url=database_url,
            data_dir=data_dir,
            identities=identities,
            pool_size=pool_size,
            http=http,
            public_url=public_url,
            trace_url=trace_url,
            oidc=oidc,
        )
    )
