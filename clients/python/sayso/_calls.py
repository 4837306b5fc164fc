"""Every call to the gate, as coroutines."""

from sayso._actions import Actions
from sayso._reviews import Reviews
from sayso._runs import Runs


class Calls(Actions, Reviews, Runs):
    """What `Gate.aio` offers. The same code, over a blocking transport, serves `Gate` itself."""

    async def close(self) -> None:
        """Closes the running event loop's connection. A later call opens another."""
        await self._transport.channels.aclose()
