"""Imports one framework, then forks a new process for each job that arrives on standard input.

Importing is most of what a start costs. No agent, gate or event loop exists before the fork.
"""

import asyncio
import importlib
import json
import os
import signal
import sys
import traceback
from pathlib import Path

import sayso
from sayso._calls import Calls
from tests.adapters.agents import page
from tests.adapters.agents.shop import Shop


def broken(*_, **__):
    raise RuntimeError("The hook is broken.")


def work(framework, job):
    shop = Shop(job)
    if method := job.get("broken"):
        setattr(Calls, method, broken)
    shop.stall("door")
    with sayso.scope(**job.get("scope", {})):
        if job["command"] == "page":
            return page.run(shop, framework)
        outcome = getattr(framework, job["command"])(shop)
        return asyncio.run(outcome) if asyncio.iscoroutine(outcome) else outcome


def main():
    framework = importlib.import_module(f"tests.adapters.agents.{sys.argv[1]}")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        job = json.loads(line)
        if pid := os.fork():
            print(pid, flush=True)
            continue
        try:
            os.setpgid(0, 0)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            log = os.open(f"{job['report']}.log", os.O_WRONLY | os.O_CREAT)
            os.dup2(log, 1)
            os.dup2(log, 2)
            try:
                outcome = work(framework, job)
            except Exception as error:
                traceback.print_exc()
                outcome = f"raised {type(error).__name__}: {error}"
            sys.stdout.flush()
            Path(job["report"]).write_text(json.dumps(outcome))
        finally:
            os._exit(0)


if __name__ == "__main__":
    main()
