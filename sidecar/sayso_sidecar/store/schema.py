"""Brings a database's schema up to date. Each folder in migrations/ is one version."""

from importlib.resources import files
from typing import Any

import asyncpg

from sayso_sidecar.errors import UserError
from sayso_sidecar.store.database import connect
from sayso_sidecar.text import visible

_MIGRATIONS = {int(folder.name): folder for folder in (files(__package__) / "migrations").iterdir()}
LATEST = max(_MIGRATIONS)

_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended('sayso migrations', 0))"
_BEGIN = """
    CREATE SCHEMA IF NOT EXISTS sayso;
    CREATE TABLE IF NOT EXISTS sayso.migrations (
        version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())
"""
_GRANT = """
    GRANT USAGE ON SCHEMA sayso TO %1$I;
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA sayso TO %1$I;
    GRANT USAGE ON ALL SEQUENCES IN SCHEMA sayso TO %1$I;
    REVOKE INSERT, UPDATE, DELETE ON sayso.migrations FROM %1$I;
"""
_NEEDED_SETTINGS = {
    "server_encoding": "UTF8",
    # The write functions rely on seeing what was committed while they waited for a lock.
    "default_transaction_isolation": "read committed",
}


async def migrate(url: str, grant_to: str | None = None) -> None:
    """Safe when several sidecars start at once. If it is up to date, reading is enough."""
    connection = await connect(url)
    try:
        await _check_settings(connection)
        if await schema_version(connection) < LATEST:
            await _apply_missing(connection)
        if grant_to:
            await _grant(connection, grant_to)
    except asyncpg.PostgresError as error:
        raise UserError(
            f"Cannot prepare the database: {error}. Connect as a role that may create and own the "
            "schema `sayso`, or as such a role run `sayso migrate --grant ROLE` for this one."
        ) from error
    finally:
        connection.terminate()


async def schema_version(connection: "asyncpg.Connection[Any]") -> int:
    """Zero for an empty database. Refuses one that a newer release has migrated."""
    if not await connection.fetchval("SELECT to_regclass('sayso.migrations') IS NOT NULL"):
        return 0
    version: int = await connection.fetchval(
        "SELECT coalesce(max(version), 0) FROM sayso.migrations"
    )
    if version > LATEST:
        raise UserError(
            f"The database is from a newer version of Sayso: its schema is at {version}, and this "
            f"release knows up to {LATEST}. Upgrade Sayso. Nothing was changed."
        )
    return version


async def _apply_missing(connection: "asyncpg.Connection[Any]") -> None:
    async with connection.transaction():
        await connection.execute(_LOCK)
        await connection.execute(_BEGIN)
        for version in range(await schema_version(connection) + 1, LATEST + 1):
            for file in sorted(_MIGRATIONS[version].iterdir(), key=lambda file: file.name):
                await connection.execute(file.read_text("utf-8"))
            await connection.execute("INSERT INTO sayso.migrations VALUES ($1)", version)


async def _grant(connection: "asyncpg.Connection[Any]", role: str) -> None:
    if not await connection.fetchval("SELECT true FROM pg_roles WHERE rolname = $1", role):
        raise UserError(f"The schema is up to date, but there is no role {visible(role)} to grant.")
    statements = await connection.fetchval("SELECT format($1, $2::text)", _GRANT, role)
    async with connection.transaction():
        await connection.execute(_LOCK)
        await connection.execute(statements)


async def _check_settings(connection: "asyncpg.Connection[Any]") -> None:
    if (major := connection.get_server_version().major) < 14:
        raise UserError(f"The database is Postgres {major}. Sayso needs 14 or later.")
    for name, needed in _NEEDED_SETTINGS.items():
        if (found := await connection.fetchval("SELECT current_setting($1)", name)) != needed:
            raise UserError(f"The database's {name} is '{found}'. Sayso needs '{needed}'.")
