"""Where the sidecar listens."""

import socket
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Self

from sayso_sidecar.errors import UserError
from sayso_sidecar.text import visible


@dataclass(frozen=True, slots=True)
class Address:
    host: str = ""
    port: int = 0
    socket_path: Path | None = None

    @classmethod
    def parse(cls, text: str, flag: str = "--listen") -> Self:
        if text.startswith("unix:") and (path := text.removeprefix("unix:").removeprefix("//")):
            return cls(socket_path=Path(path).absolute())
        host, colon, port = text.rpartition(":")
        if not (port.isascii() and port.isdigit() and int(port) < 1 << 16):
            raise UserError(
                f"{flag} {visible(text)} is not an address. Write HOST:PORT, PORT or unix:PATH."
            )
        if not colon or host == "localhost":
            # gRPC would take either of localhost's two addresses, and so miss a port in use.
            host = "127.0.0.1"
        return cls(host.strip("[]") or "0.0.0.0", int(port))

    @property
    def is_local(self) -> bool:
        try:
            return self.socket_path is not None or ip_address(self.host).is_loopback
        except ValueError:
            return False

    def require_free(self, flag: str = "--listen") -> None:
        """gRPC gives no reason when it cannot bind, and takes over a Unix socket that is in use."""
        try:
            if self.socket_path is None:
                family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
                socket.create_server((self.host, self.port), family=family).close()
                return
            with socket.socket(socket.AF_UNIX) as probe:
                if self.socket_path.is_socket() and probe.connect_ex(str(self.socket_path)):
                    self.socket_path.unlink()  # left by a crash
                probe.bind(str(self.socket_path))
                self.socket_path.unlink()
        except OSError as error:
            why = (error.strerror or str(error)).partition(" (while")[0]
            raise UserError(
                f"Cannot listen on {self}: {why}. Stop what is using it, or choose another {flag}."
            ) from error

    def __str__(self) -> str:
        if self.socket_path:
            return f"unix:{self.socket_path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
