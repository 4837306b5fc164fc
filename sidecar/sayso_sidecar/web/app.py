"""The inbox's addresses."""

from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from sayso_sidecar.web import actions, editing, lists, reporting, signin
from sayso_sidecar.web.door import Access, Door
from sayso_sidecar.web.guard import Guard


def application(door: Door) -> ASGIApp:
    routes = [
        door.route("GET /", lists.queue),
        door.route("GET /changes", lists.changes, Access.RECENTLY_SIGNED_IN),
        door.route("GET /history", lists.history),
        door.route("GET /in-doubt", lists.in_doubt),
        door.route("GET /outbox", lists.undelivered),
        door.route("GET /report", reporting.page),
        door.route("GET /actions/{id}", actions.show),
        door.route("GET /actions/{id}/standing", actions.standing),
        door.route("POST /actions/{id}/decide", actions.decide, traced=True),
        door.route("POST /actions/{id}/resolve", actions.resolve, traced=True),
        door.route("GET /actions/{id}/edit", editing.form),
        door.route("POST /actions/{id}/edit", editing.compare),
        door.route("GET /sign-in", signin.form, Access.OPEN),
        door.route("POST /sign-in", signin.by_token, Access.OPEN),
        door.route("POST /sign-out", signin.sign_out),
    ]
    if door.sessions.oidc:
        routes += [
            door.route("GET /sign-in/provider", signin.to_provider, Access.OPEN),
            door.route(f"GET {signin.CALLBACK}", signin.from_provider, Access.OPEN),
        ]
    static = Mount("/static", StaticFiles(packages=[(__package__, "static")]))
    missing = door.route("GET /{rest:path}", lists.missing)
    return Guard(Starlette(routes=[*routes, static, missing]), door.site)
