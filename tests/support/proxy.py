"""A loopback TCP proxy in front of the tests' Postgres, to stage outages."""

import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import parse_qsl, urlencode, urlsplit


class DatabaseProxy(socketserver.ThreadingTCPServer):
    """Connect to `url` in place of the database's own."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, database_url):
        super().__init__(("127.0.0.1", 0), None)
        parts = urlsplit(database_url)
        query = dict(parse_qsl(parts.query))
        self._host = query.pop("host", parts.hostname)
        self._port = int(query.pop("port", parts.port or 5432))
        user, at, _ = parts.netloc.rpartition("@")
        netloc = f"{user}{at}127.0.0.1:{self.server_address[1]}"
        self.url = parts._replace(netloc=netloc, query=urlencode(query)).geturl()
        self._lock = threading.Lock()
        self._clients = set()
        self._is_cut = False
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def cut(self):
        """Drops every connection, and each new one."""
        with self._lock:
            self._is_cut = True
            _hang_up(*self._clients)

    def stall(self):
        """Keeps connections open and passes nothing on."""
        self._flowing.clear()

    def restore(self):
        self._is_cut = False
        self._flowing.set()

    def __exit__(self, *_):
        self.shutdown()
        self.cut()
        self._flowing.set()
        self.server_close()

    def finish_request(self, client, _address):
        with self._lock:
            if self._is_cut:
                return
            self._clients.add(client)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), self._connect() as database:
            replies = threading.Thread(target=self._pump, args=[database, client], daemon=True)
            replies.start()
            self._pump(client, database)
            replies.join()
        with self._lock:
            self._clients.discard(client)

    def _connect(self):
        if not self._host.startswith("/"):
            return socket.create_connection((self._host, self._port))
        database = socket.socket(socket.AF_UNIX)
        database.connect(f"{self._host}/.s.PGSQL.{self._port}")
        return database

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                self._flowing.wait()
                sink.sendall(data)
        _hang_up(source, sink)


def _hang_up(*sockets):
    for one in sockets:
        with suppress(OSError):
            one.shutdown(socket.SHUT_RDWR)
