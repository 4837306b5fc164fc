"""The test run's Postgres, and databases in it."""

import asyncio
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import asyncpg

from sayso_sidecar.store.embedded import embedded_postgres


class Postgres:
    def __init__(self, url):
        self.url = url

    @classmethod
    @contextmanager
    def for_tests(cls, data_dir):
        if url := os.environ.get("SAYSO_TEST_DATABASE_URL"):
            yield cls(url)
        else:
            with embedded_postgres(data_dir) as url:
                yield cls(url)

    @contextmanager
    def database(self):
        """Yields the URL of an empty database, and drops it afterwards."""
        name = f"sayso_test_{uuid.uuid4().hex}"
        sql(self.url, f"create database {name}")
        try:
            yield urlsplit(self.url)._replace(path=f"/{name}").geturl()
        finally:
            sql(self.url, f"drop database {name} with (force)")


def sql(url, query, *arguments):
    """Runs one statement and returns its rows. Works inside an event loop too."""
    assert url, "with no URL, asyncpg would try whatever is on this machine's port 5432"

    async def fetch():
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetch(query, *arguments)
        finally:
            await connection.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, fetch()).result()
