"""Turns an `authorization` header into the caller's identity."""

import logging
from pathlib import Path
from typing import Self

from sayso_sidecar.auth.identity_file import parse_identities
from sayso_sidecar.auth.principal import ANY_AGENT, LOCAL_ADMIN, Principal
from sayso_sidecar.auth.tokens import token_hash
from sayso_sidecar.errors import Reason, Refusal, UserError
from sayso_sidecar.yamlfile import read_text

log = logging.getLogger(__name__)


class Authenticator:
    def __init__(self, *, tokenless: Principal | None, path: Path | None, fix: str) -> None:
        self._tokenless = tokenless
        self._path = path
        self._fix = fix
        # Keyed by hash, so the time that a look-up takes says nothing about any token.
        self.by_hash: dict[str, Principal] = {}
        self._text: str | None = None
        self.reload_error = ""

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Every caller needs the token of an identity in the file."""
        self = cls(tokenless=None, path=path, fix="`sayso identity add` makes one.")
        self._load(path)
        return self

    @classmethod
    def local(cls, admin_token: str, tokenless: Principal = ANY_AGENT) -> Self:
        """Agents need no token, and there is one admin."""
        fix = "This sidecar knows only admin.token in its data directory; agents send no token."
        self = cls(tokenless=tokenless, path=None, fix=fix)
        self.by_hash = {token_hash(admin_token): LOCAL_ADMIN}
        return self

    @classmethod
    def only(cls, agent: Principal) -> Self:
        """Every caller is this agent."""
        return cls(tokenless=agent, path=None, fix="This sidecar takes no tokens. Send none.")

    def authenticate(self, authorization: str | None) -> Principal:
        if authorization is None:
            if self._tokenless:
                return self._tokenless
            raise self._refusal("A token is needed, sent as `authorization: Bearer TOKEN`.")
        scheme, _, token = authorization.strip().partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise self._refusal("Write the header as `authorization: Bearer TOKEN`.")
        principal = self.by_hash.get(token_hash(token.lstrip()))
        if principal is None:
            raise self._refusal("The token is not known.")
        return principal

    def reload_if_changed(self) -> None:
        """Takes up a changed file, or keeps the last good one. Never raises for a bad file."""
        if self._path is None:
            return
        try:
            if self._load(self._path):
                log.info("Reloaded the identities in %s: %d in all.", self._path, len(self.by_hash))
        except UserError as error:
            if str(error) != self.reload_error:
                self.reload_error = str(error)
                log.error("Keeping the last good identities. %s", error)

    def _load(self, path: Path) -> bool:
        # Compared by content: a same-sized edit within one clock tick leaves the metadata alone.
        previous, self._text = self._text, None
        self._text = read_text(path)
        if self._text == previous:
            return False
        self.by_hash = {
            identity.token_sha256: Principal(
                identity.name, identity.role, frozenset(identity.groups)
            )
            for identity in parse_identities(self._text, path)
        }
        self.reload_error = ""
        return True

    def _refusal(self, problem: str) -> Refusal:
        return Refusal(Reason.BAD_TOKEN, f"{problem} {self._fix}")
