"""A private daemon, which lives no longer than the Python process that started it."""

import atexit
import contextlib
import os
import select
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from ._channel import Channel
from ._client import Client
from ._credentials import Credentials
from ._deadline import Deadline
from ._error import Error, invalid
from ._interrupts import SIGNAL_POLL_SECONDS
from .array_api import _context

_VARIABLE = "TENSORD_EXECUTABLE"
_LONGEST_FOLDER_BYTES = 70  # A socket's path has at most 107.
_STOPPING_SECONDS = 10
_LOG_BYTES = 4096
# A debugger or a laptop's sleep must not cost the arrays, and the daemon ends with the client.
_LEASE_SECONDS = 1e9

# The shell becomes the daemon, and leaves a child that waits for the end of stdin. That comes when
# Python ends, however it does. The child's process group keeps the daemon's id from being reused.
_GUARDED = f"""
folder=$1; shift
exec 3<&0 </dev/null
(
  read -r _ <&3
  kill $$
  rm -rf -- "$folder"
  for _ in $(seq {_STOPPING_SECONDS}); do sleep 1; kill -0 $$ || exit; done
  kill -KILL $$
) >/dev/null 2>&1 &
exec "$@" 3<&-
"""

_RUNNING: set["_Daemon"] = set()


class _Daemon:
    """The process, in a session of its own so that a terminal's Ctrl-C does not reach it."""

    def __init__(self, program: str, flags: Sequence[str]) -> None:
        self._program = program
        self._owner = os.getpid()
        self._stopping = threading.RLock()
        is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER_BYTES
        self._folder = tempfile.mkdtemp(prefix="tensord-", dir=None if is_short else "/tmp")
        self.address = f"unix:{self._folder}/socket"
        self._log = Path(self._folder, "log")
        command = [program, "--listen", self.address, *flags]
        try:
            with self._log.open("ab") as log:
                self._process = subprocess.Popen(
                    ["/bin/sh", "-c", _GUARDED, "tensord", self._folder, *command],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    start_new_session=True,
                    # In a systemd service, it would speak for the application.
                    env={k: v for k, v in os.environ.items() if k != "NOTIFY_SOCKET"},
                )
        except BaseException:
            shutil.rmtree(self._folder, ignore_errors=True)
            raise
        _RUNNING.add(self)

    def wait_until_ready(self, deadline: Deadline) -> None:
        assert self._process.stdout
        # poll() takes a descriptor of any number, which select() does not.
        watcher = select.poll()
        watcher.register(self._process.stdout, select.POLLIN)
        while not watcher.poll(SIGNAL_POLL_SECONDS * 1000):
            if (left := deadline.left()) is not None and left <= 0:
                raise self._failure("was not ready within the timeout", "DEADLINE_EXCEEDED")
        line = self._process.stdout.readline(_LOG_BYTES).decode(errors="replace")
        if line.startswith("ready "):
            return
        if line:
            raise self._failure(f"printed {line.strip()!r}, and does not serve")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOPPING_SECONDS)
        status = self._process.returncode
        if status is not None and status < 0:
            raise self._failure(f"died as it started ({signal.strsignal(-status)})")
        raise self._failure(f"did not start (exit status {status})")

    def _failure(self, what: str, code: str = "FAILED_PRECONDITION") -> Error:
        said = self._log.read_bytes()[-_LOG_BYTES:].decode(errors="replace").strip()
        return Error(f"{self._program} {what}" + (f":\n{said}" if said else ""), code)

    def stop(self) -> None:
        if os.getpid() != self._owner:
            return
        with self._stopping:
            if self not in _RUNNING:
                return
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOPPING_SECONDS)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self.let_go()
            shutil.rmtree(self._folder, ignore_errors=True)

    def let_go(self) -> None:
        """Closes this process's ends of the pipes."""
        _RUNNING.discard(self)
        for pipe in (self._process.stdin, self._process.stdout):
            assert pipe
            pipe.close()


def _after_fork() -> None:
    """A child that held a daemon's stdin open would keep it alive."""
    for daemon in list(_RUNNING):
        daemon.let_go()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class _LocalClient(Client):
    def __init__(self, daemon: _Daemon, token: str | None) -> None:
        channel = Channel(daemon.address, Credentials(token, None, None, None), True, True)
        super().__init__(channel, None, _LEASE_SECONDS)
        self._daemon = daemon
        self._is_closed = False
        self._replaced = _context.set_client(self)
        atexit.register(self.close)

    def close(self) -> None:
        """Also stops the daemon, and gives the namespace back the client that it had."""
        self._is_closed = True
        earlier = self._replaced
        while isinstance(earlier, _LocalClient) and earlier._is_closed:
            earlier = earlier._replaced
        _context.replace_client(self, earlier)
        try:
            super().close()
        finally:
            self._daemon.stop()
            atexit.unregister(self.close)


def _find(given: str | os.PathLike[str] | None) -> str:
    name, source = given, "executable="
    if name is None:
        name, source = os.environ.get(_VARIABLE) or None, _VARIABLE
    if found := shutil.which("tensord" if name is None else os.path.expanduser(name)):
        return os.path.abspath(found)
    if name is None:
        cause = f"tensord is not on PATH; install it, or name it with executable= or {_VARIABLE}"
    else:
        cause = f"{source} names {os.fspath(name)!r}, which is not a program that can be run"
    raise Error(cause, "FAILED_PRECONDITION")


def local(
    *flags: str | int | os.PathLike[str],
    executable: str | os.PathLike[str] | None = None,
    token: str | None = None,
    timeout: float | None = None,
) -> Client:
    """Starts a private daemon, and gives its client. `tensord.array_api` uses it while it is open.

    The daemon stops when the client is closed or Python ends, even by a kill. It listens on a Unix
    socket that only this user can reach.

    Args:
        flags: The daemon's, a word each, as in ``local("--device", "cpu", "--memory", "2G")``.
        executable: The program. The default is TENSORD_EXECUTABLE, or else tensord on PATH.
        token: For a daemon whose config file has tenants.
        timeout: Seconds that the start may take. None sets no limit.
    """
    deadline = Deadline(timeout)
    for flag in flags:
        if not isinstance(flag, (str, int, os.PathLike)):
            raise invalid(f"each flag is a string, a number or a path, not {type(flag).__name__}")
    words = [str(flag) if isinstance(flag, int) else os.fspath(flag) for flag in flags]
    daemon = _Daemon(_find(executable), words)
    try:
        daemon.wait_until_ready(deadline)
        return _LocalClient(daemon, token)
    except BaseException:
        daemon.stop()
        raise
