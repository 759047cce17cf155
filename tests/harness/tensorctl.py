"""Runs tensorctl as a user would."""

import contextlib
import fcntl
import json
import os
import pty
import struct
import subprocess
import termios
import tty

import ml_dtypes
import numpy as np

from harness.daemon import TENSORCTL

NUMPY_DTYPES = {
    "bool": np.dtype(bool),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
}


class Tensorctl:
    """Always has an address, so that no test reaches a daemon on the default one."""

    def __init__(self, address, folder=None, **env):
        self.folder = folder
        # A sanitizer's report must not pass for the status of a failed request.
        self.env = {"TENSORD_ADDR": address, "ASAN_OPTIONS": "exitcode=99", **env}
        self.env["UBSAN_OPTIONS"] = "exitcode=99"

    def start(self, *words, under=(), **options):
        """`under` is a command such as prlimit. A preexec_fn would run grpcio's fork handlers."""
        pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
        command = [*under, TENSORCTL, *map(str, words)]
        env = {**os.environ, **self.env}
        return subprocess.Popen(command, cwd=self.folder, env=env, **{**pipes, **options})

    def finish(self, process, status=0, feed=None):
        """Checks the exit status, and gives stdout as bytes and stderr as text."""
        with process:
            try:
                out, err = process.communicate(feed, timeout=120)
            finally:
                process.kill()
        assert process.returncode == status, f"{process.args}: {err.decode()}"
        return out, err.decode()

    def __call__(self, *words, status=0, feed=None, **options):
        return self.finish(self.start(*words, **options), status, feed)[0].decode()

    def json(self, *words, **options):
        return json.loads(self("--json", *words, **options))

    def fails(self, *words, status=1, feed=None, **options):
        """Gives stderr, having checked that nothing went to stdout."""
        out, err = self.finish(self.start(*words, **options), status, feed)
        assert not out
        return err


def on_a_terminal(ctl, *words, columns=80, **options):
    """Gives what a terminal on stderr gets."""
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with ctl.start(*words, stderr=terminal) as process:
        os.close(terminal)
        process.communicate(options.get("feed"), timeout=120)
    assert process.returncode == options.get("status", 0)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as file:
        while piece := file.read(4096):
            shown += piece
    return shown.decode()


def sent_arrays(mock):
    """The tensors in the last request that the mock got."""
    tensors = [operand.tensor for operand in mock.received[-1].call.inputs]
    return [np.frombuffer(t.data, NUMPY_DTYPES[t.dtype]).reshape(t.shape) for t in tensors]


def assert_same(got, want, name=""):
    """Bit for bit, whatever the byte order and the layout of want."""
    want = np.asarray(want)
    want = want.astype(want.dtype.newbyteorder("="))
    assert (got.dtype, got.shape) == (want.dtype, want.shape), name
    assert got.tobytes() == want.tobytes(), name
