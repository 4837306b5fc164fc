"""`sayso status`: how one sidecar is doing."""

import typer

from sayso.v1.status_pb2 import GetStatusRequest
from sayso_sidecar.cli import wording
from sayso_sidecar.cli.options import DataDir, Json, Server, Token
from sayso_sidecar.cli.output import print_json
from sayso_sidecar.cli.remote import connect
from sayso_sidecar.cli.sheet import Line, print_sheet


def status(
    as_json: Json = False, server: Server = None, token: Token = None, data_dir: DataDir = None
) -> None:
    """Check a sidecar's policy and database.

    Exits with 1 if the policy file failed to reload or the database is down.
    """
    with connect(server, token, data_dir) as remote:
        found = remote.call(remote.status.GetStatus, GetStatusRequest())
    if as_json:
        print_json(wording.as_json(found))
    else:
        policy = f"{found.policy_name} {found.policy_version[:12]}".strip()
        dropped = f"{found.dropped_spans:,} spans, {found.dropped_log_rows:,} rows of the call log"
        print_sheet(
            [
                ("Sidecar", [f"{found.version} at {remote.address}"]),
                ("Policy", [f"{policy}, loaded {wording.since(found.policy_load_time)} ago"]),
                ("Reload", _failure("failed, so that policy stays in force", found.reload_error)),
                ("Database", _failure("down", found.database_error) or ["up"]),
                ("Dropped", [dropped] if found.dropped_spans or found.dropped_log_rows else []),
            ]
        )
    if found.reload_error or found.database_error:
        raise typer.Exit(1)


def _failure(heading: str, error: str) -> list[Line]:
    details = [Line(line, exact=True) for line in error.split("\n")]
    return [Line(heading, "red"), *details] if error else []
