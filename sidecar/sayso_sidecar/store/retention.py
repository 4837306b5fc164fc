"""Finds the rows that nothing needs any more, and removes them."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple
from uuid import UUID

from sayso_sidecar.audit.chain import Seal
from sayso_sidecar.store.audit import SEAL
from sayso_sidecar.store.database import Database
from sayso_sidecar.store.reader import ALWAYS
from sayso_sidecar.store.sql import SQL

BATCH = 100


class Terms(NamedTuple):
    cutoff: datetime
    windows_json: str  # 8_retention.sql explains it


class Spent(NamedTuple):
    id: str
    version: int
    size: int


class Resealing(NamedTuple):
    old: Sequence[Seal]
    new: Sequence[Seal]

    def arguments(self) -> tuple[list[int], list[str], str]:
        replacements = f"[{','.join(map(SEAL.dump, self.new))}]"
        return [s.number for s in self.old], [s.signature for s in self.old], replacements


async def time_ago(database: Database, length: timedelta) -> datetime:
    found: list[datetime] = await database.column(SQL["retention_cutoff"], length.total_seconds())
    return found[0]


async def recent_policies(database: Database, cutoff: datetime) -> list[str]:
    return await database.column(SQL["recent_policies"], cutoff)


async def spent(
    database: Database, table: Literal["actions", "runs"], terms: Terms
) -> AsyncIterator[list[Spent]]:
    query, position = SQL["old_subjects"].format(table=table), (ALWAYS, str(UUID(int=0)))
    while page := await database.rows(query, terms.cutoff, *position, BATCH):
        rows = await database.rows(SQL["spent"], [row[1] for row in page], *terms)
        yield [Spent(*row) for row in rows]
        position = page[-1][0], page[-1][1]


async def stored_actions(database: Database, ids: Sequence[str]) -> dict[str, str]:
    return {row[0]: row[1] for row in await database.rows(SQL["stored_actions"], ids)}


async def count_stored(database: Database, ids: Sequence[str]) -> int:
    (count,) = await database.column(SQL["count_stored"], ids)
    return int(count)


async def seals_over(database: Database, event_ids: Sequence[int]) -> list[Seal]:
    return [Seal(**row) for row in await database.rows(SQL["seals_over"], event_ids)]


async def remove_spent(
    database: Database, batch: Sequence[Spent], terms: Terms, resealing: Resealing | None
) -> bool:
    ids, versions = [each.id for each in batch], [each.version for each in batch]
    seals = resealing.arguments() if resealing else (None, None, None)
    (removed,) = await database.column(SQL["remove_spent"], ids, versions, *terms, *seals)
    return bool(removed)


async def emptied_seals(database: Database, start: int) -> list[Seal]:
    return [Seal(**row) for row in await database.rows(SQL["emptied_seals"], start, BATCH)]


async def replace_seals(database: Database, resealing: Resealing) -> None:
    await database.rows(SQL["replace_seals"], *resealing.arguments())


async def remove_leftovers(database: Database, cutoff: datetime) -> None:
    """The rows that are no part of an action or a run, and so of the audit."""
    after: int | None = 0
    while after is not None:
        (after,) = await database.column(SQL["remove_empty_totals"], after, BATCH)
    for query in ("remove_logged_calls", "remove_sessions", "remove_policies"):
        while await database.rows(SQL[query], cutoff, 10 * BATCH):
            pass
