"""Bearer tokens: making them, hashing them, and the local admin's."""

import hashlib
import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from sayso_sidecar.datadir import ADMIN_TOKEN
from sayso_sidecar.errors import UserError


def new_token() -> str:
    return f"sayso_{secrets.token_hex(24)}"  # the prefix lets secret scanners find it


def mask_tokens(text: str) -> str:
    return re.sub("sayso_[0-9a-f]{48}", "sayso_" + "x" * 48, text)


def token_hash(token: str) -> str:
    """A fast hash is enough: a token has 192 random bits, so there is nothing to guess."""
    return hashlib.sha256(token.encode("utf-8", "surrogatepass")).hexdigest()


def local_admin_token(data_dir: Path) -> str:
    """The token in the data directory, made on first use."""
    path = data_dir / ADMIN_TOKEN
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            _create(path)
        if path.stat().st_mode & 0o077:
            raise UserError(f"Other users can open {path}. Delete it to get a new token.")
        token = path.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise UserError(
            f"Cannot use {path}: {error.strerror}. Choose a --data-dir of your own."
        ) from None
    if not re.fullmatch("[!-~]{20,}", token):
        raise UserError(f"{path} does not hold a token. Delete it to get a new one.")
    return token


def _create(path: Path) -> None:
    # A link appears whole or not at all, and only the first of several racing processes makes it.
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".token-") as draft:
        print(new_token(), file=draft, flush=True)
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            path.hardlink_to(draft.name)
