"""The link that signs in the local admin.

It ends up in logs and in the browser's history, so it holds no token: only a code that works once,
and only in this process.
"""

import secrets
from time import monotonic

from sayso_sidecar.auth.tokens import token_hash

_GOOD_SECONDS = 12 * 3600


class SignInLink:
    def __init__(self) -> None:
        self._code_sha256 = ""
        self._good_until = 0.0

    def issue(self, site_url: str) -> str:
        code = secrets.token_hex(16)
        self._code_sha256, self._good_until = token_hash(code), monotonic() + _GOOD_SECONDS
        return f"{site_url}/sign-in?code={code}"

    def redeem(self, code: str) -> bool:
        good = token_hash(code) == self._code_sha256 and monotonic() < self._good_until
        if good:
            self._code_sha256 = ""
        return good
