"""Connections kept for reuse. asyncpg's own pool spends more on each loan than a query costs."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any, TypeAlias

import asyncpg

Connection: TypeAlias = "asyncpg.Connection[Any]"

_IDLE_SECONDS = 60


class Pool:
    """Lends the connection used last, so that those which a burst opened fall idle and close."""

    def __init__(self, connect: Callable[[], Awaitable[Connection]], size: int) -> None:
        self._connect = connect
        self._slots = asyncio.Semaphore(size)
        self._idle: deque[tuple[Connection, float]] = deque()
        self._closed = False

    async def acquire(self) -> Connection:
        await self._slots.acquire()
        while self._idle:
            connection, _ = self._idle.pop()
            if not connection.is_closed():
                return connection
        try:
            return await self._connect()
        except BaseException:
            self._slots.release()
            raise

    def release(self, connection: Connection) -> None:
        """No query changes a session, so there is nothing to reset."""
        self._slots.release()
        if self._closed or connection.is_closed() or connection.is_in_transaction():
            connection.terminate()
            return
        self._idle.append((connection, now := monotonic()))
        if now - self._idle[0][1] > _IDLE_SECONDS:
            self._idle.popleft()[0].terminate()

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop()[0].terminate()
