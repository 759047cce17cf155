"""Timeouts."""

import math
import numbers
import time

from ._error import Error, invalid

# A deadline much further off overflows gRPC's clock, and the call then expires at once.
_LONGEST_TIMEOUT_SECONDS = 1e8


class Deadline:
    """One timeout for several calls."""

    __slots__ = ("_end",)

    def __init__(self, timeout: float | None) -> None:
        seconds = _seconds(timeout)
        self._end = None if seconds is None else time.monotonic() + seconds

    def left(self) -> float | None:
        """The timeout of the next call."""
        return None if self._end is None else self._end - time.monotonic()


def _seconds(timeout: object) -> float | None:
    if timeout is None:
        return None
    if not isinstance(timeout, numbers.Real) or math.isnan(timeout):
        raise invalid(f"timeout must be a number of seconds or None, not {timeout!r}")
    seconds = float(timeout)
    return None if seconds > _LONGEST_TIMEOUT_SECONDS else max(seconds, 0.0)


NO_DEADLINE = Deadline(None)


def time_left(timeout: float | None) -> float | None:
    """grpcio would send a call whose time is up, and it might then take effect."""
    seconds = _seconds(timeout)
    if seconds == 0:
        raise Error("the timeout ran out before the request was sent", "DEADLINE_EXCEEDED")
    return seconds
