"""The client's side of TLS, from the environment."""

import os
from pathlib import Path

import grpc


def credentials_from_environment() -> grpc.ChannelCredentials:
    authority, key, cert = map(_read, ("SAYSO_SERVER_CA", "SAYSO_CLIENT_KEY", "SAYSO_CLIENT_CERT"))
    if bool(key) != bool(cert):
        raise ValueError("Set both SAYSO_CLIENT_CERT and SAYSO_CLIENT_KEY, or neither.")
    return grpc.ssl_channel_credentials(authority, key, cert)


def _read(variable: str) -> bytes | None:
    if not (path := os.environ.get(variable)):
        return None
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise ValueError(f"Cannot read {variable}, {path}: {error.strerror}.") from error
    if b"-----BEGIN " not in content:
        raise ValueError(f"{variable} must name a PEM file, which {path} is not.")
    return content
