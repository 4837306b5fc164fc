"""Either client in a process of its own, behind one interface.

A request is a line of JSON that names an operation of the drivers. Its tool returns
`{"paid": arguments}`, unless `does` says otherwise.
"""

import itertools
import json
import os
import subprocess
import sys
import threading
from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

from sayso._json import dumps
from tests.support.expect import wait_until
from tests.typescript.node import PACKAGE, build

POLICY = """
version: 1
default: deny
tools:
  refund:
    editable: [args.amount]
  draft:
    editable: [result]
rules:
  - {name: everyday, tools: [get_order, refund, cancel_order, draft, coupon], effect: allow}
  - {name: large-refunds, tools: [refund], above: {args.amount: 500}, effect: review}
  - {name: irreversible, tools: [cancel_order], effect: review}
  - {name: drafts, tools: [draft], phase: after, effect: review}
limits:
  - {name: one-coupon, tools: [coupon], per: args.order_id, above: 1, effect: deny}
"""


class Client:
    def __init__(self, language, sidecar, env=()):
        command = [sys.executable, Path(__file__).with_name("driver.py")]
        if language == "typescript":
            build()
            command = ["node", PACKAGE / "test/driver.mjs"]
        self.sidecar = sidecar
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | dict(env)
        )
        self._ids = itertools.count()
        self._heard = defaultdict(list)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def start(self, operation, tool="refund", **fields):
        ask = {"id": next(self._ids), "operation": operation, "tool": tool, "timeout": 60}
        ask |= {"server": self.sidecar.address, "token": self.sidecar.token("agent"), **fields}
        request = Request(self, ask["id"], self._heard[ask["id"]])
        self.send(ask)
        return request

    def do(self, operation, tool="refund", **fields):
        return self.start(operation, tool, **fields).end()

    def call(self, tool="refund", *, amount=800, **fields):
        return self.do("call", tool, **{"arguments": {"amount": amount}, **fields})

    def send(self, message):
        self.process.stdin.write(f"{dumps(message)}\n".encode())
        self.process.stdin.flush()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._listener.join()
        self.process.__exit__(None, None, None)

    def _listen(self):
        for line in self.process.stdout:
            message = json.loads(line, parse_float=Decimal)
            self._heard[message["id"]].append(message)


class Request:
    def __init__(self, client, number, heard):
        self._client = client
        self._id = number
        self._heard = heard

    def said(self, key, at_least=0):
        def values():
            return [message[key] for message in list(self._heard) if key in message]

        wait_until(lambda: len(values()) >= at_least or self._client.process.poll() is not None)
        assert len(values()) >= at_least, "the driver exited"
        return values()

    def running(self):
        """The action's id, once the tool has begun."""
        return self.said("action_id", 1)[0]

    def release(self):
        """Lets blocked tools finish, and stops a worker."""
        self._client.send({"id": self._id, "operation": "release"})
        return self

    def end(self):
        """How it ended, with the arguments of each time the tool ran in `ran`."""
        ended = {"error": None, **self.said("ended", 1)[0]}
        return SimpleNamespace(**ended, ran=self.said("ran"), keys=self.said("action_id"))
