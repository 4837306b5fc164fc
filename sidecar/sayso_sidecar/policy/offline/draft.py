"""First policies: a starter, or a draft for the tools that an agent has."""

import json
import re
from collections.abc import Sequence

from sayso_sidecar.policy.offline.toolset import Tool

STARTER = """\
version: 1
default: review  # for a call that no rule matches: allow, review or deny

tools:
  process_refund:
    summary: "Refund {args.amount} on order {args.order_id}"
    editable: [args.amount]  # a reviewer may change this before approving

# Order does not matter. The strictest matching rule wins: deny, then review, then allow.
rules:
  - name: everyday
    tools: ["get_*", "list_*", "search_*", process_refund]
    effect: allow

  - name: large-refunds
    tools: [process_refund]
    above: {args.amount: 500}
    effect: review
    reason: Refunds over 500 need a person's approval.
"""

_HEAD = """\
# A draft, from the tools' names and their own descriptions of themselves. Read it before use.
version: 1
default: review  # for a call that no rule matches: allow, review or deny
"""
_SIMPLE = re.compile(r"\w[\w./:-]{0,255}(?<!:)", re.ASCII)
_SECRET = re.compile(r"password|passwd|secret|(?<!page_)(?<!page)token$|api_?key|card_?number|cvv")
_AMOUNT = re.compile(r"amount|price|total|cost")
_READS = {"get", "list", "search", "find", "read", "describe", "lookup", "show", "count", "view"}
_JOINS = {"and", "or", "then"}  # as in get_or_create and find_and_replace


def draft(tools: Sequence[Tool]) -> str:
    """Allows what only reads and holds the rest. A tool with an odd name is left to the default."""
    tools = [tool for tool in tools if _SIMPLE.fullmatch(tool.name) and tool.name.lower() != "null"]
    reading = [tool for tool in tools if _only_reads(tool)]
    changing = [tool for tool in tools if not _only_reads(tool)]
    sections = [_HEAD]
    if facts := {tool.name.lower(): text for tool in tools if (text := _facts(tool))}:
        sections.append("tools:\n" + "".join(facts.values()))
    rules = [_rule("reads", reading, "allow"), _rule("changes", changing, "review")]
    if any(rules):
        sections.append("rules:\n" + "\n".join(filter(None, rules)))
    sections += filter(None, map(_threshold_hint, changing))
    return "\n".join(sections)


def _only_reads(tool: Tool) -> bool:
    if "readOnlyHint" in tool.hints or tool.hints.get("destructiveHint"):
        return tool.hints.get("readOnlyHint") is True
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", tool.name)]
    return bool(words) and words[0] in _READS and _JOINS.isdisjoint(words)


def _arguments(tool: Tool, pattern: re.Pattern[str]) -> list[str]:
    known = tool.schema.get("properties")
    names = known if isinstance(known, dict) else ()
    simple = [name for name in names if re.fullmatch(r"[\w-]+", name, re.ASCII)]
    return [f"args.{name}" for name in simple if pattern.search(name.lower().replace("-", "_"))]


def _facts(tool: Tool) -> str:
    secrets = _arguments(tool, _SECRET)
    return f"  {json.dumps(tool.name)}:\n    redact: [{', '.join(secrets)}]\n" if secrets else ""


def _rule(name: str, tools: list[Tool], effect: str) -> str:
    names = "".join(f"      - {tool.name}\n" for tool in tools)
    return f"  - name: {name}\n    effect: {effect}\n    tools:\n{names}" if tools else ""


def _threshold_hint(tool: Tool) -> str:
    if not (amounts := _arguments(tool, _AMOUNT)):
        return ""
    return (
        f"  # To hold only large calls of {tool.name}, move it to an allow rule and add:\n"
        f"  # - name: large-{tool.name}\n"
        f"  #   tools: [{tool.name}]\n"
        f"  #   above: {{{amounts[0]}: 500}}\n"
        f"  #   effect: review\n"
    )
