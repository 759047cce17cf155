"""Stops a child process, and lets it go on."""

import contextlib
import os
import signal
import threading


def freeze(process):
    """Returns when every thread has stopped. On a busy host they run on well after the signal."""
    process.send_signal(signal.SIGSTOP)  # noqa: TID251
    if process.returncode is None:
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def thaw(process):
    process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def frozen(process):
    """Fails if what it holds ends only because the process is let go after a minute."""
    watchdog = threading.Timer(60, thaw, [process])
    freeze(process)
    watchdog.start()
    try:
        yield
        assert watchdog.is_alive(), "it waited for the frozen process"
    finally:
        watchdog.cancel()
        thaw(process)
