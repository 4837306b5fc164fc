"""The server's certificate, taken up again when its files change."""

import logging
import ssl
from pathlib import Path
from typing import NoReturn, Self

import grpc

from sayso_sidecar.errors import UserError

log = logging.getLogger(__name__)


class Certificates:
    def __init__(self, cert: Path, key: Path, client_ca: Path | None) -> None:
        self._cert, self._key, self._client_ca = cert, key, client_ca
        self._seen = self._read()
        self._current = self._configure(self._seen)
        self._fresh: grpc.ServerCertificateConfiguration | None = None
        self.reload_error = ""

    @classmethod
    def from_flags(cls, cert: Path | None, key: Path | None, client_ca: Path | None) -> Self | None:
        if cert and key:
            return cls(cert, key, client_ca)
        if cert or key or client_ca:
            raise UserError("TLS needs both --tls-cert and --tls-key.")
        return None

    def credentials(self) -> grpc.ServerCredentials:
        return grpc.dynamic_ssl_server_credentials(
            self._current,
            self._take_fresh,  # type: ignore[arg-type]  # None means no change
            require_client_authentication=bool(self._client_ca),
        )

    def reload_if_changed(self) -> None:
        """Keeps the last good files, such as when the certificate is new and the key not yet."""
        try:
            if (files := self._read()) != self._seen:
                self._fresh, self._seen = self._configure(files), files
                log.info("Reloaded the certificate in %s.", self._cert)
            self.reload_error = ""
        except UserError as error:
            if str(error) != self.reload_error:
                self.reload_error = str(error)
                log.error("Keeping the last good certificate. %s", error)

    def _take_fresh(self) -> grpc.ServerCertificateConfiguration | None:
        """gRPC asks, from a thread of its own, before each handshake."""
        if (fresh := self._fresh) is None or fresh is self._current:
            return None
        self._current = fresh
        return fresh

    def _read(self) -> tuple[bytes, bytes, bytes | None]:
        try:
            authority = self._client_ca.read_bytes() if self._client_ca else None
            return self._cert.read_bytes(), self._key.read_bytes(), authority
        except OSError as error:
            raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error

    def _configure(
        self, files: tuple[bytes, bytes, bytes | None]
    ) -> grpc.ServerCertificateConfiguration:
        # gRPC says nothing of files that it cannot use, so the standard library looks first.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self._cert, self._key, password=self._refuse_passphrase)
        except OSError as error:
            raise UserError(
                f"{self._cert} and {self._key} are not a PEM certificate and its own key."
            ) from error
        try:
            if self._client_ca:
                context.load_verify_locations(self._client_ca)
        except OSError as error:
            raise UserError(f"{self._client_ca} holds no PEM certificate.") from error
        cert, key, authority = files
        return grpc.ssl_server_certificate_configuration([(key, cert)], authority)

    def _refuse_passphrase(self) -> NoReturn:
        raise UserError(f"{self._key} has a passphrase. Give a key without one.")
