"""The proxy and its peers as real processes."""

import asyncio
import fcntl
import json
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from mcp import StdioServerParameters, stdio_client, types

from tests.support.docs import ROOT

HERE = Path(__file__).parent
MODULES = HERE / "node_modules"
FILESYSTEM = str(MODULES / ".bin/mcp-server-filesystem")
PROXY = [sys.executable, "-m", "sayso_sidecar", "mcp"]
SHOP = [sys.executable, str(ROOT / "tests/mcp/shop.py")]


def install_packages():
    with (HERE / "package.json").open() as wanted:
        fcntl.flock(wanted, fcntl.LOCK_EX)  # Each pytest worker comes here.
        stamp = MODULES / ".installed"
        if not stamp.exists() or stamp.stat().st_mtime < os.fstat(wanted.fileno()).st_mtime:
            subprocess.run(
                ["npm", "install", "--no-package-lock", "--no-audit"], cwd=HERE, check=True
            )
            stamp.touch()


def over_stdio(command):
    server = StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))
    return stdio_client(server, errlog=sys.__stderr__)


@contextmanager
def over_http(command):
    """Runs a program that prints its URL. Yields that and the process."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            line = process.stdout.readline()
            found = re.search(r"http://\S+", line)
            assert found, line
            yield found[0], process
        finally:
            process.terminate()
            print(process.communicate(timeout=60)[0])


class NodeClient:
    def __init__(self, process):
        self._process = process

    async def call_tool(self, name, arguments):
        self._process.stdin.write(
            json.dumps({"name": name, "arguments": arguments}).encode() + b"\n"
        )
        return types.CallToolResult.model_validate_json(await self._process.stdout.readline())


@asynccontextmanager
async def node_client(era, *server):
    process = await asyncio.create_subprocess_exec(
        "node", HERE / "client.mjs", era, *server, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    try:
        yield NodeClient(process)
    finally:
        process.stdin.close()
        assert await process.wait() == 0
