"""`sayso init`: writes a first policy."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from sayso_sidecar.cli.output import say
from sayso_sidecar.errors import UserError


def init(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write it.")] = Path(
        "policy.yaml"
    ),
    tools: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Draft it for these tools: an MCP tools/list result or an OpenAI tools array.",
        ),
    ] = None,
) -> None:
    """Write a starter policy. An existing file is never overwritten."""
    from sayso_sidecar.policy.offline.draft import STARTER, draft
    from sayso_sidecar.policy.offline.toolset import read_tools

    text = draft(read_tools(tools)) if tools else STARTER
    try:
        with file.open("x", encoding="utf-8") as written:
            written.write(text)
    except FileExistsError:
        raise UserError(
            f"{file} already exists and was left as it is. Name another: sayso init other.yaml"
        ) from None
    advice = "Check that its allow rule has only harmless tools" if tools else "Edit it to suit"
    say(f"Wrote {file}. {advice}, then run: sayso serve --policy {shlex.quote(str(file))}")
