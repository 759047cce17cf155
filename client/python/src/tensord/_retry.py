"""Whether, and when, a call is made again. docs/retries.md gives the rules."""

import enum
import random
import time
from collections.abc import Callable, Iterator

from ._deadline import Deadline
from ._error import Error, Fate
from ._failure import Peer
from ._interrupts import SIGNAL_POLL_SECONDS

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 1.0
# A daemon is back 10 s after a GPU fault, and dialling it and the last pause take one each.
_PATIENCE_SECONDS = 15.0

# Workers that all seed the shared generator alike would retry in step, and lose their sequence.
_JITTER = random.SystemRandom()


class Effect(enum.Enum):
    """What a request does to the daemon, which decides whether it may be sent twice."""

    NONE = enum.auto()  # Or only to handles, of which each try has its own.
    NAMES = enum.auto()  # A second time could undo what another did in between.
    UNREPEATABLE = enum.auto()  # Not even after a refusal.


class Retry:
    """One call's state, from its first failure on."""

    def __init__(self, peer: Peer, enabled: bool) -> None:
        self._peer = peer
        self._enabled = enabled
        self._give_up_at = time.monotonic() + _PATIENCE_SECONDS
        self._pause = _FIRST_PAUSE_SECONDS / 2

    def plan(self, error: Error, effect: Effect, deadline: Deadline) -> float | None:
        """The time of the next try, or None to raise the error, which nothing will then retry."""
        fate = vars(error).pop("_fate", Fate.FINAL)
        if fate is Fate.LOST and effect is not Effect.NONE:
            error.message += "; the request may or may not have taken effect"
            error.args = (error.message,)
            return None
        if fate is Fate.FINAL or effect is Effect.UNREPEATABLE or not self._enabled:
            return None
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        now, left = time.monotonic(), deadline.left()
        if now >= self._give_up_at:
            self._peer.reached = fate is Fate.BUSY
            return None
        pause = _JITTER.uniform(self._pause / 2, self._pause)
        return now + pause if left is None or pause < left else None


def pauses(moment: float, check: Callable[[], None]) -> Iterator[float]:
    """The short sleeps that lead up to a moment. Between them, check may raise."""
    check()
    while (left := moment - time.monotonic()) > 0:
        yield min(left, SIGNAL_POLL_SECONDS)
        check()
