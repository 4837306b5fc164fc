"""Bearer tokens: making them, hashing them, and the local admin's."""

import hashlib
import re
import secrets
from pathlib import Path

from sayso_sidecar.datadir import ADMIN_TOKEN, create_secret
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
            create_secret(path, new_token())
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
