"""The inbox's addresses."""

from starlette.applications import Starlette
from starlette.types import ASGIApp

from sayso_sidecar.web import lists, signin
from sayso_sidecar.web.door import Access, Door
from sayso_sidecar.web.guard import Guard


def application(door: Door) -> ASGIApp:
    routes = [
        door.route("GET /", lists.queue),
        door.route("GET /sign-in", signin.form, Access.OPEN),
        door.route("POST /sign-in", signin.by_token, Access.OPEN),
        door.route("POST /sign-out", signin.sign_out),
    ]
    return Guard(Starlette(routes=routes), door.site)
