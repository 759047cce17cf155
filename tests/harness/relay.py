"""A link on loopback between one client and the daemon, which a test can slow down or block."""

import contextlib
import socket
import threading
import time


def dial(address):
    if address.startswith("unix:"):
        link = socket.socket(socket.AF_UNIX)
        link.connect(address.removeprefix("unix:"))
        return link
    return socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])))


class Relay:
    """`up` and `down` are bytes a second to and from the daemon: None for any number, or 0."""

    def __init__(self, address):
        self.up = self.down = None
        self._closed = threading.Event()
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.address = f"127.0.0.1:{self._sockets[0].getsockname()[1]}"
        threading.Thread(target=self._accept, args=(address,), daemon=True).start()

    def _accept(self, address):
        with contextlib.suppress(OSError):
            near, far = self._sockets[0].accept()[0], dial(address)
            self._sockets += [near, far]
            threading.Thread(target=self._pump, args=(far, near, "down"), daemon=True).start()
            self._pump(near, far, "up")

    def _pump(self, source, sink, direction):
        with contextlib.suppress(OSError):
            while data := source.recv(max((getattr(self, direction) or 10**7) // 50, 1)):
                while getattr(self, direction) == 0 and not self._closed.wait(0.01):
                    pass
                self._pass_on(data, sink, direction)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def _pass_on(self, data, sink, direction):
        while data:
            rate = getattr(self, direction)
            step = max(rate // 50, 1) if rate else len(data)
            sink.sendall(data[:step])
            if rate:
                time.sleep(min(step, len(data)) / rate)
            data = data[step:]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed.set()
        for link in self._sockets:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
            link.close()
