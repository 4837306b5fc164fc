"""What every request must pass before it is routed, and the headers of every answer."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso_sidecar.web.site import Site

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    # Not no-referrer, under which a browser sends our own forms with `Origin: null`.
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
_SESSION_FOLDER = re.compile(r"/s/[0-9a-f]{24}(?=/)")


class Guard:
    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app = app
        self._site = site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if scope["path"].startswith("/static/"):
                    headers["cache-control"] = "no-cache"  # kept, and checked by its ETag
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if folder := _SESSION_FOLDER.match(scope["path"]):  # cookies.py says why
            scope["root_path"] = folder[0]
        answer = self._refusal(scope["method"], Headers(scope=scope)) or self._app
        await answer(scope, receive, send_with_headers)

    def _refusal(self, method: str, headers: Headers) -> Response | None:
        host = headers.get("host", "")
        if not self._site.answers_to(host):
            message = "Sayso does not know this host name. Start it with --public-url to use one."
            return PlainTextResponse(message, 421)
        if method in ("GET", "HEAD"):
            return None
        ours = (
            None,
            self._site.public_url or None,
            None if self._site.secure else f"http://{host}",
        )
        fetched_by = headers.get("sec-fetch-site", "none")
        if headers.get("origin") not in ours or fetched_by not in ("same-origin", "none"):
            message = (
                "This form came from another site, so nothing was done. "
                "If Sayso is behind a proxy, check its --public-url."
            )
            return PlainTextResponse(message, 403)
        return None
