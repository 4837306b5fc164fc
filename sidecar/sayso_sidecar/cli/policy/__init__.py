"""`sayso policy`: tries a policy without a sidecar."""

import typer

from sayso_sidecar.cli.policy.check import check, schema
from sayso_sidecar.cli.policy.explain import explain
from sayso_sidecar.cli.policy.replay import replay
from sayso_sidecar.cli.policy.test import test

app = typer.Typer(help="Check, explain, test and replay a policy.", no_args_is_help=True)
for command in (check, explain, test, replay, schema):
    app.command()(command)
