"""Gives a mock on loopback a remote address."""

import contextlib
import select
import socket
import socketserver
import threading


@contextlib.contextmanager
def proxy_to(mock, monkeypatch):
    """An HTTP proxy that leads every name to the mock, so that a test can have a remote address
    and stay on loopback. Gives the list of the addresses that it is asked for."""
    asked = []

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline().split()[1].decode())
            while self.rfile.readline().strip():
                pass
            with socket.create_connection(("127.0.0.1", mock.port)) as far:
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
                other = {far: self.connection, self.connection: far}
                with contextlib.suppress(ConnectionError):
                    while ready := select.select(list(other), [], [], 30)[0]:
                        if not (data := ready[0].recv(65536)):
                            break
                        other[ready[0]].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_address[1]}")
        try:
            yield asked
        finally:
            server.shutdown()
