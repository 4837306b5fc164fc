"""The way to the database. Every way for Postgres not to answer becomes one refusal."""

import asyncio
import logging
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self

import asyncpg

from sayso_sidecar.errors import Reason, Refusal, UserError, overloaded
from sayso_sidecar.store.pool import Connection, Pool
from sayso_sidecar.text import visible

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10.0
MOST_QUEUED = 1000

_NO_AUTHORITY = (
    "A certificate file for the database is missing. Name the authority's PEM file in the URL's "
    "sslrootcert or in PGSSLROOTCERT."
)
_OUTAGES = (
    OSError,  # timeouts too
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.ObjectNotInPrerequisiteStateError,
    asyncpg.PostgresSystemError,
    asyncpg.ReadOnlySQLTransactionError,
)


async def connect(url: str) -> Connection:
    """One connection of its own, for a command or for the start of a sidecar."""
    try:
        return await asyncpg.connect(url, timeout=TIMEOUT_SECONDS, statement_cache_size=0)
    except ssl.SSLError as error:  # some are ValueErrors too
        fault = getattr(error, "verify_message", None) or error.reason or "unreadable certificate"
        raise UserError(
            f"TLS to the database failed: {fault.rstrip('.')}. Check the URL's host, and the "
            "authority in its sslrootcert or in PGSSLROOTCERT."
        ) from error
    except ValueError as error:
        if "root certificate" in str(error):
            raise UserError(_NO_AUTHORITY) from error
        # The library's message can quote the password.
        raise UserError(
            "The database URL is malformed. Write it as postgresql://USER:PASSWORD@HOST:PORT/NAME, "
            "with special characters in the password percent-encoded."
        ) from error
    except (*_OUTAGES, asyncpg.PostgresError) as error:
        # A Unix socket that is not there raises the same.
        if isinstance(error, FileNotFoundError) and _names_an_authority(url):
            raise UserError(_NO_AUTHORITY) from error
        raise UserError(
            f"Cannot reach the database: {_describe(error)}. "
            "Check --database-url, and that Postgres is running."
        ) from error


def _names_an_authority(url: str) -> bool:
    return "sslrootcert=" in url or bool(os.environ.get("PGSSLROOTCERT"))


async def _is_pooled(url: str) -> bool:
    """A pooler makes up the process id that it greets a client with."""
    connection = await connect(url)
    try:
        real: int = await connection.fetchval("SELECT pg_backend_pid()")
        return real != connection.get_server_pid()
    finally:
        connection.terminate()


class Database:
    def __init__(self, url: str, pool: Pool, *, pooled: bool) -> None:
        self.url = url
        # Behind a pooler a session ends with its transaction: no LISTEN, no prepared statements.
        self.pooled = pooled
        self._pool = pool
        self._queued = 0
        self.outage = ""  # why the last query got no answer

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, pool_size: int) -> AsyncIterator[Self]:
        pooled = await _is_pooled(url)
        settings = {"timeout": TIMEOUT_SECONDS, "statement_cache_size": 0 if pooled else 200}
        pool = Pool(partial(asyncpg.connect, url, **settings), pool_size)
        try:
            yield cls(url, pool, pooled=pooled)
        finally:
            pool.close()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Everything done with it, the wait for it included, shares one timeout."""
        if self._queued >= MOST_QUEUED:
            raise overloaded(f"{MOST_QUEUED:,} requests are waiting for the database")
        self._queued += 1
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                connection = await self._pool.acquire()
                try:
                    yield connection
                except (asyncio.CancelledError, *_OUTAGES):
                    # An answer may never come, and after a failover this server may be a standby.
                    connection.terminate()
                    raise
                finally:
                    self._pool.release(connection)
        except _OUTAGES as error:
            if not self.outage:
                log.warning("The database is not answering: %s", _describe(error))
            self.outage = _describe(error)
            raise Refusal(
                Reason.DATABASE_UNAVAILABLE,
                "The database did not answer. Send the same request again.",
            ) from error
        finally:
            self._queued -= 1
        if self.outage:
            self.outage = ""
            log.info("The database is answering again.")

    async def rows(self, query: str, *arguments: object) -> list[asyncpg.Record]:
        async with self.connection() as connection:
            return await connection.fetch(query, *arguments)

    async def row(self, query: str, *arguments: object) -> asyncpg.Record | None:
        rows = await self.rows(query, *arguments)
        return rows[0] if rows else None

    async def column(self, query: str, *arguments: object) -> list[Any]:
        return [row[0] for row in await self.rows(query, *arguments)]


def _describe(error: BaseException) -> str:
    return visible(str(error).rstrip(".")) or f"no answer in {TIMEOUT_SECONDS:g} seconds"
