"""A real OpenID Connect provider: npm's oidc-provider, as provider.js sets it up."""

import fcntl
import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx2
from authlib.integrations.httpx_client import OAuth2Client

SECRET = "only-for-tests"
_HERE = Path(__file__).parent


class Provider:
    def __init__(self, url, redirect_uri):
        self.url, self._redirect_uri = url, redirect_uri

    def authorize(self, url, email, groups, **claims):
        """Signs in, and returns the address that the browser is sent back to."""
        form = {"claims": json.dumps({"email": email, "groups": groups, **claims})}
        with httpx2.Client(base_url=self.url, trust_env=False, timeout=60) as browser:
            page = browser.get(url).headers["location"]
            return browser.get(browser.post(page, data=form).headers["location"]).headers[
                "location"
            ]

    def token(self, email, groups, client="sayso", **claims):
        """An access token whose audience is the client. `good_for` is its life in seconds."""
        verifier = "v" * 43
        with OAuth2Client(
            client,
            SECRET,
            scope="openid",
            redirect_uri=self._redirect_uri,
            code_challenge_method="S256",
            trust_env=False,
        ) as oauth:
            url, _ = oauth.create_authorization_url(f"{self.url}/auth", code_verifier=verifier)
            code = httpx2.URL(self.authorize(url, email, groups, **claims)).params["code"]
            tokens = oauth.fetch_token(f"{self.url}/token", code=code, code_verifier=verifier)
        return tokens["access_token"]


@contextmanager
def running_provider(site_url, port=0):
    _install()
    redirect_uri = f"{site_url}/sign-in/callback"
    command = ["node", _HERE / "provider.js", str(port), redirect_uri]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:
        url = node.stdout.readline().strip()
        assert url.startswith("http://localhost:"), url
        yield Provider(url, redirect_uri)


def _install():
    installed = _HERE / "node_modules/.package-lock.json"
    with (wanted := _HERE / "package-lock.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # each pytest worker may come here
        if not installed.exists() or installed.stat().st_mtime < wanted.stat().st_mtime:
            subprocess.run(["npm", "ci", "--no-audit"], cwd=_HERE, check=True)
