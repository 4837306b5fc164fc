"""`sayso policy check` and `sayso policy schema`."""

from pathlib import Path
from typing import Annotated

import typer

from sayso_sidecar.cli.output import print_json, say
from sayso_sidecar.cli.policy.shared import DEFAULT_FILE, STRICT_FAILED, PolicyFile


def check(
    file: PolicyFile = DEFAULT_FILE,
    tools: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Check names against an MCP tools/list result or an OpenAI tools array.",
        ),
    ] = None,
    identities: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", envvar="SAYSO_IDENTITIES", help="Check that each group has members."
        ),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 4 on a warning.")] = False,
) -> None:
    """List a policy's errors, and warn of likely mistakes."""
    from sayso_sidecar.policy import read_policy
    from sayso_sidecar.policy.offline import lint, toolset
    from sayso_sidecar.policy.offline.terms import counted

    policy = read_policy(file)
    known = toolset.read_tools(tools) if tools else []
    sources = [lint.logic_warnings(policy)]
    if known:
        sources.append(toolset.tool_warnings(policy, known))
    if identities:
        sources.append(lint.group_warnings(policy, _members(identities)))
    warnings = lint.located(policy, *sources)
    for warning in warnings:
        say(policy.document.show(warning))
    if unnamed := toolset.left_to_default(policy, known):
        say(f"These tools fall to the default, {policy.default}: {', '.join(unnamed)}")
    sizes = (len(policy.rules), "rule"), (len(policy.limits), "limit"), (len(warnings), "warning")
    say(f"{file} is valid: {', '.join(counted(*size) for size in sizes)}.")
    if strict and warnings:
        raise typer.Exit(STRICT_FAILED)


def _members(identities: Path) -> dict[str, set[str]]:
    from sayso_sidecar.auth.identity_file import read_identities
    from sayso_sidecar.auth.principal import Role
    from sayso_sidecar.policy.offline.lint import ANY_NUMBER

    members: dict[str, set[str]] = {}
    for identity in read_identities(identities):
        for group in identity.groups if identity.role is not Role.AGENT else ():
            members.setdefault(group, set()).add(identity.name)
            if identity.role is Role.DELEGATE:
                members[group].add(ANY_NUMBER)
    return members


def schema(
    tests: Annotated[bool, typer.Option("--tests", help="The one for test files.")] = False,
) -> None:
    """Print the JSON Schema of policy files, for editors."""
    from sayso_sidecar.policy.model import PolicySpec
    from sayso_sidecar.policy.offline.cases import CaseFile
    from sayso_sidecar.policy.offline.editor_schema import editor_schema

    print_json(editor_schema(CaseFile if tests else PolicySpec))
