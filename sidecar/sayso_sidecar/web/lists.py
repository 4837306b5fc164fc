"""The pages that list actions."""

from starlette.responses import Response

from sayso_sidecar.gate import inbox
from sayso_sidecar.web.door import Visit


async def queue(visit: Visit) -> Response:
    page = await inbox.queue(visit.gate, visit, inbox.Sieve(), None, everyones=False)
    return await visit.page("queue.html", page=page)
