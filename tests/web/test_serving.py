"""When the inbox is served, and where."""

import re

import httpx2

POLICY = "{version: 1, default: review}\n"


def test_the_printed_link_signs_in(start_sidecar):
    sidecar = start_sidecar(POLICY, identities=None)
    sidecar.agent.check("refund", {"amount": 800})
    link = re.search(r"Inbox.*(http://\S+)", sidecar.log)[1]
    with httpx2.Client(follow_redirects=True, trust_env=False) as browser:
        assert "refund(amount=800)" in browser.get(link).text
