"""Lets asyncio wait for grpcio's calls, and cancel them.

grpcio's futures share one thread for each channel. Unlike grpc.aio they are tied to no event loop,
and use the same connection as the blocking calls.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from ._error import Error

# gRPC ends a call at its deadline, unless it is writing to a frozen daemon's full socket.
_GRACE_SECONDS = 0.25

_Result = TypeVar("_Result")


async def ended(call: Any, timeout: float | None) -> None:
    """Waits for one of grpcio's futures. If the task is cancelled, so is the call."""
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def wake(_call: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(done.set)

    timer = None if timeout is None else loop.call_later(timeout + _GRACE_SECONDS, done.set)
    try:
        call.add_done_callback(wake)
        await done.wait()
        if not call.done():
            raise Error("the deadline passed while the request was being sent", "DEADLINE_EXCEEDED")
    finally:
        call.cancel()
        if timer:
            timer.cancel()


class Errand:
    """Blocking work that a task waits for. It makes one call at a time."""

    def __init__(self) -> None:
        self._cancelled = False
        self._call: Any = None

    def check(self) -> None:
        """Raises if nobody waits any more."""
        if self._cancelled:
            raise Error("the task was cancelled", "CANCELLED")

    def start(self, start: Callable[[], Any]) -> Any:
        """Starts a call, which `cancel` will end."""
        self.check()
        self._call = call = start()
        if self._cancelled:
            call.cancel()
        return call

    def cancel(self) -> None:
        """Any thread may call."""
        self._cancelled = True
        if (call := self._call) is not None:
            call.cancel()


class _Thread(threading.local):
    errand: Errand | None = None


this_thread = _Thread()


async def in_thread(work: Callable[[], _Result]) -> _Result:
    """Leaves what takes several calls, such as a transfer in chunks, to the loop's executor."""
    errand = Errand()

    def run() -> _Result:
        this_thread.errand = errand
        try:
            return work()
        finally:
            this_thread.errand = None

    try:
        return await asyncio.to_thread(run)
    finally:
        errand.cancel()
