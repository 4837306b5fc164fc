"""Runs code from a docs page, giving it the scripted `model` that the page leaves to its reader."""

import ast
import asyncio
import io
import os
from contextlib import AbstractContextManager, ExitStack, redirect_stdout


def run(shop, framework):
    """Returns what the code printed."""
    os.chdir(shop.folder)
    os.environ.update(SAYSO_SERVER=shop.job["server"], SAYSO_TOKEN=shop.job["token"])
    code = compile(shop.job["code"], "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    model = framework.model(shop)
    with ExitStack() as stack, redirect_stdout(io.StringIO()) as printed:
        if isinstance(model, AbstractContextManager):  # A server, found through the environment.
            os.environ.update(stack.enter_context(model))
        if awaits := eval(code, {"__name__": "page", "model": model}):
            asyncio.run(awaits)
    return printed.getvalue()
