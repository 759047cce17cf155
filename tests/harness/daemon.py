"""Finds the built programs, and runs a private daemon on loopback."""

import os
import select
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENSORD_BUILD", ROOT / "build")).resolve()
TENSORD = BUILD / "bin" / "tensord"
TENSORCTL = BUILD / "bin" / "tensorctl"


class Daemon:
    """A server process that has printed its ready line. Leaving the context stops it."""

    def __init__(self, *flags, env=None, program=TENSORD, timeout=60, listen="127.0.0.1:0"):
        if listen and "--listen" not in flags:
            flags = ("--listen", listen, *flags)
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115 - lives as long as the process
        command = program if isinstance(program, list) else [program]
        self.process = subprocess.Popen(
            [*command, *map(str, flags)],
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env={**os.environ, **(env or {})},
        )
        readable, _, _ = select.select([self.process.stdout], [], [], timeout)
        self.ready_line = self.process.stdout.readline() if readable else ""
        if not self.ready_line.startswith("ready "):
            self.process.kill()
            self.process.wait()
            raise RuntimeError(f"the daemon did not start:\n{self.log()}")
        fields = dict(field.split("=", 1) for field in self.ready_line.split()[1:])
        self.addresses = fields["grpc"].split(",")
        self.address = self.addresses[0]
        self.http = fields.get("http")
        self.devices = fields.get("devices", "").split(",")

    def log(self):
        """It leaves the file's position alone, since the daemon writes there."""
        fd = self._log.fileno()
        return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace")

    def restarts(self):
        """How often it has come back from a GPU fault. The log level must be info or debug."""
        return self.log().count(" serves again")

    def stop(self):
        """Drains the daemon and returns its exit status: not 0 after a sanitizer report."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        status = self.stop()
        log = self.log()
        self.process.stdout.close()
        self._log.close()
        if status != 0 and error_type is None:
            raise RuntimeError(f"the daemon exited with status {status}:\n{log}")
