"""Who is calling. Names load on first use, so that importing `auth.principal` stays light."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sayso_sidecar.auth.authenticator import Authenticator
    from sayso_sidecar.auth.identities import add_identity, remove_identity
    from sayso_sidecar.auth.identity_file import Identity, read_identities
    from sayso_sidecar.auth.tokens import local_admin_token

__all__ = [
    "Authenticator",
    "Identity",
    "add_identity",
    "local_admin_token",
    "read_identities",
    "remove_identity",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = {"Authenticator": "authenticator", "local_admin_token": "tokens"}
        return getattr(import_module(f"{__name__}.{home.get(name, 'identities')}"), name)
