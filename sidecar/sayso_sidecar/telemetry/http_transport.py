"""OTLP over HTTP, with protobuf bodies."""

import gzip
import urllib.request
from http.client import HTTPException

from sayso_sidecar.telemetry.settings import Destination
from sayso_sidecar.telemetry.transport import ExportError

_WORTH_A_RETRY = {429, 502, 503, 504}
_LONGEST_RESPONSE = 64 * 1024


class HttpTransport:
    def __init__(self, to: Destination) -> None:
        self._to = to
        self._headers = {"user-agent": "sayso", **to.headers}
        self._headers["content-type"] = "application/x-protobuf"
        if to.gzip:
            self._headers["content-encoding"] = "gzip"
        # No redirect handler: it would hand the headers to another host and leave the spans out.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        if to.secure:
            self._opener.add_handler(urllib.request.HTTPSHandler(context=to.tls_context()))

    def send(self, request: bytes) -> bytes:
        body = gzip.compress(request, compresslevel=1) if self._to.gzip else request
        post = urllib.request.Request(self._to.url, body, self._headers)
        try:
            with self._opener.open(post, timeout=self._to.timeout) as response:
                if 200 <= response.status < 300:
                    return bytes(response.read(_LONGEST_RESPONSE))
                after = response.headers.get("retry-after", "")
                raise ExportError(
                    f"HTTP {response.status} {response.reason}",
                    retry=response.status in _WORTH_A_RETRY,
                    after=float(after) if after.isdecimal() else 0,
                )
        except (OSError, HTTPException) as error:
            raise ExportError(str(getattr(error, "reason", error)), retry=True) from None

    def close(self) -> None:
        """Each batch has its own connection, so nothing is left open."""
