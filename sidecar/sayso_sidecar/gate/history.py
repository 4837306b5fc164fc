"""The calls that a database has recorded, for replay. Reads only, and needs no sidecar."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import asyncpg

from sayso_sidecar.errors import UserError
from sayso_sidecar.gate import fields
from sayso_sidecar.policy.ruling import Call, Effect, Phase
from sayso_sidecar.store.database import connect
from sayso_sidecar.store.schema import schema_version
from sayso_sidecar.store.sql import SQL

_ALWAYS = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class RecordedCall:
    call: Call
    call_id: str
    at: datetime
    effect: Effect
    rules: tuple[str, ...]
    masked: bool  # its redacted values were never stored
    gave_back_at: datetime | None  # when a reviewer, a deadline or no_effect freed its shares


async def count_calls(database_url: str, policy_name: str, since: datetime | None) -> int:
    async with _reading(database_url) as connection:
        return int(await connection.fetchval(SQL["count_calls"], policy_name, since or _ALWAYS))


async def recorded_calls(
    database_url: str, policy_name: str, since: datetime | None
) -> AsyncIterator[RecordedCall]:
    """Oldest first, through a cursor, so memory stays flat."""
    async with _reading(database_url) as connection:
        query = SQL["recorded_calls"]
        async for row in connection.cursor(query, policy_name, since or _ALWAYS, prefetch=200):
            call = Call(
                tool=row["tool"],
                args=fields.arguments(row["arguments_json"]),
                context=fields.context(row["context_json"]),
                agent=row["agent"],
                run_id=row["run_id"],
                on_behalf_of=row["on_behalf_of"],
                phase=Phase(row["phase"]),
                result=fields.result(row["result_json"]),
                review_reason=row["review_reason"],
            )
            yield RecordedCall(
                call,
                row["call_id"],
                row["at"],
                Effect(row["effect"]),
                tuple(row["rules"]),
                row["masked"],
                row["gave_back_at"],
            )


@asynccontextmanager
async def _reading(database_url: str) -> AsyncIterator["asyncpg.Connection[Any]"]:
    connection = await connect(database_url)
    try:
        if not await schema_version(connection):
            raise UserError("No sidecar has used this database, so it has no history.")
        async with connection.transaction(readonly=True):
            yield connection
    except (asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise UserError(f"Cannot read the database's history: {error}.") from error
    finally:
        connection.terminate()
