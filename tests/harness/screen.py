"""Runs tensorctl on a pseudo-terminal, and reads the screen as its user would."""

import fcntl
import os
import pty
import select
import signal
import struct
import termios

import pyte

from harness.stock import wait_until

UP, DOWN, END = "\x1b[A", "\x1b[B", "\x1b[4~"


class Screen:
    def __init__(self, ctl, *words, rows=24, columns=100):
        self._master, self._terminal = pty.openpty()
        self._modes = termios.tcgetattr(self._terminal)
        self._screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self._screen)
        self._set_size(rows, columns)
        ctl.env.setdefault("TERM", "linux")
        ends = dict.fromkeys(("stdin", "stdout", "stderr"), self._terminal)
        self.process = ctl.start(*words, **ends)

    def _set_size(self, rows, columns):
        self._screen.resize(rows, columns)
        fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def resize(self, rows, columns):
        self.text()
        self._set_size(rows, columns)
        self.process.send_signal(signal.SIGWINCH)

    def text(self):
        while select.select([self._master], [], [], 0)[0]:
            self._stream.feed(os.read(self._master, 1 << 16))
        return "\n".join(line.rstrip() for line in self._screen.display)

    def until(self, condition):
        """Waits for a text, or for a function of the screen's text, and gives the screen."""
        holds = condition if callable(condition) else lambda text: condition in text
        try:
            wait_until(lambda: holds(self.text()))
        except AssertionError:
            raise AssertionError(f"no {condition!r} on:\n{self.text()}") from None
        return self.text()

    def type(self, keys):
        os.write(self._master, keys.encode())

    def ends_with(self, status):
        """Also checks that the terminal is left as it was found."""
        self.until(lambda _: self.process.poll() is not None)
        assert self.process.returncode == status, self.text()
        assert termios.tcgetattr(self._terminal) == self._modes

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self._terminal)
