"""Three daemons behind a real HAProxy, which runs the shipped configuration."""

import csv
import os
import random
import re
import shutil
import signal
import socket
import subprocess
from collections import Counter
from pathlib import Path

from harness.daemon import ROOT, Daemon
from harness.stock import wait_until

CONFIG = ROOT / "deploy" / "haproxy" / "haproxy.cfg"
HAPROXY = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")
NUMBERS = (1, 2, 3)
GRPC, HTTP = ("small", "large"), ("http",)  # The backends.


def free_address():
    """On a loopback address of its own, where no outgoing connection takes the port meanwhile."""
    host = "127." + ".".join(str(random.SystemRandom().randint(1, 254)) for _ in range(3))
    with socket.create_server((host, 0)) as probe:
        return f"{host}:{probe.getsockname()[1]}"


class Replicas:
    """`address` and `http` are the proxy's. `daemons` has the running replicas by number."""

    def __init__(self, folder, *flags, **settings):
        self._folder, self._flags = Path(folder), flags
        self.address, self.http = free_address(), free_address()
        self._settings = {
            "TENSORD_PROXY_GRPC": self.address,
            "TENSORD_PROXY_HTTP": self.http,
            "TENSORD_PROXY_RUN": str(folder),
            "TENSORD_PROXY_LOG": str(self._folder / "no-syslog"),
            "TENSORD_CHECK_EVERY": "100ms",
            **{f"TENSORD_{kind}_{n}": free_address() for kind in ("GRPC", "HTTP") for n in NUMBERS},
            **settings,
        }
        self.daemons, self._proxy = {}, None

    def __enter__(self):
        try:
            for number in NUMBERS:
                self._start(number)
            with (self._folder / "log").open("w") as log:
                self._proxy = subprocess.Popen(
                    [HAPROXY, "-W", "-dW", "-f", CONFIG],
                    env={**os.environ, **self._settings},
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            self.await_state("UP", *NUMBERS)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._proxy:
            if self._proxy.poll() is None:
                os.killpg(self._proxy.pid, signal.SIGKILL)
            self._proxy.wait()
            print((self._folder / "log").read_text())  # pytest shows it after a failure.
        for number in list(self.daemons):
            self.kill(number)

    def _start(self, number):
        grpc, http = (self._settings[f"TENSORD_{kind}_{number}"] for kind in ("GRPC", "HTTP"))
        self.daemons[number] = Daemon(
            "--listen", grpc, "--http", http, "--device", "cpu", "--threads", 1, *self._flags
        )

    def start(self, number):
        self._start(number)
        self.await_state("UP", number)

    def stop(self, number):
        """Gives the log of a replica that has drained."""
        with self.daemons.pop(number) as daemon:
            daemon.stop()
            return daemon.log()

    def kill(self, number):
        daemon = self.daemons.pop(number)
        daemon.process.kill()
        daemon.__exit__(KeyboardInterrupt)  # Any status will do.

    def reload_proxy(self):
        def has_its_table():
            """For 5 s after its start, it waits for one from a peer, and would hand over none."""
            flags = re.search(r"flags=(\w+)", "".join(self._ask("show peers")))
            return flags and int(flags[1], 16) & 3 == 3

        wait_until(has_its_table, "the proxy's table")
        old = self._worker()
        self._proxy.send_signal(signal.SIGUSR2)
        wait_until(lambda: self._worker() not in (old, None), "the reload")

    def _ask(self, command):
        """Nothing, while the proxy does not listen."""
        with socket.socket(socket.AF_UNIX) as link:
            try:
                link.connect(str(self._folder / "admin.sock"))
                link.sendall(f"{command}\n".encode())
                with link.makefile() as lines:
                    return lines.read().splitlines()
            except OSError:
                return []

    def _worker(self):
        return next((line for line in self._ask("show info") if line.startswith("Pid:")), None)

    def _rows(self, backends):
        for row in csv.DictReader(self._ask("show stat")):
            if row["# pxname"] in backends and row["svname"].startswith("replica"):
                yield int(row["svname"].removeprefix("replica")), row

    def _sums(self, column, backends):
        sums = Counter()
        for number, row in self._rows(backends):
            sums[number] += int(row[column])
        return sums

    def served(self, backends=GRPC):
        """How many requests the proxy has given to each replica."""
        return self._sums("stot", backends)

    def in_flight(self):
        return self._sums("scur", GRPC)

    def set_state(self, number, state):
        self._ask(f"set server http/replica{number} state {state}")

    def pinned(self):
        """How many sessions the proxy remembers."""
        return sum("key=" in line for line in self._ask("show table sessions"))

    def await_state(self, state, *numbers):
        def reached():
            return {row["status"] for n, row in self._rows(GRPC) if n in numbers} == {state}

        wait_until(reached, f"the proxy to see {numbers} as {state}")
