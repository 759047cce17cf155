"""The session: its lease, its handles, and the thread that renews the one and frees the others."""

import atexit
import contextlib
import itertools
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from . import _schema, _wire
from ._channel import Channel
from ._deadline import Deadline
from ._error import Error
from ._retry import Effect

# Within this time a program may take collected handles along, which saves a call.
_FREE_AFTER_SECONDS = 0.1
_RETRY_AFTER_SECONDS = 1.0
# For the calls that no user has asked for, so that a silent daemon holds nobody up for long.
_CHORE_SECONDS = 5.0
_FREES_PER_CALL = 500

_Result = TypeVar("_Result")


class LostArrayError(Error):
    """An array from a session that has ended. It says nothing about the present one."""


class Handle:
    """A resident tensor, which is freed when this object is collected."""

    __slots__ = ("_session", "device", "epoch", "freed", "number")

    def __init__(self, session: "Session", number: int) -> None:
        self.freed = False
        self._session = session
        self.number = number
        self.epoch = session.epoch
        self.device = ""

    def ref(self) -> dict[str, int]:
        """Its Ref message. Raises if the tensor is known to be gone."""
        if self.freed:
            raise Error("this array was removed with rm()", "NOT_FOUND", "UNKNOWN_TENSOR")
        if self.epoch != self._session.epoch:
            raise LostArrayError(
                f"the session at {self._session.channel.address} has expired, and the arrays that"
                " it held are gone: the daemon restarted, or heard nothing for a whole lease"
                f" ({self._session.lease:g} s). Put them again; a named tensor needs no lease",
                "NOT_FOUND",
                "SESSION_EXPIRED",
            )
        return {"handle": self.number}

    def free(self) -> None:
        """Makes no call and takes no lock, since the collector may run at any point."""
        if not self.freed:
            self.freed = True
            self._session.discard(self.number)

    __del__ = free


class Session:
    """Opens at first need, and again after it has expired. Any thread may call.

    Attributes:
        epoch: Counts the expiries. A handle from an earlier epoch leads nowhere.
        is_open: As far as is known.
        lease, max_message, max_nodes: The daemon's defaults, until it has said what they are.
    """

    def __init__(self, channel: Channel, device: str | None, lease: float | None) -> None:
        self.channel = channel
        self.epoch = 0
        self.lease = 600.0
        self.max_message = 128 << 20
        self.max_nodes = 65536
        self._wishes = {"lease_seconds": lease, "device": None if device == "auto" else device}
        self._numbers = itertools.count(1)
        self.is_open = False
        self._closing = False
        self._renew_at = math.inf
        self._opening = threading.RLock()
        self._freeing = threading.RLock()
        self._thread: threading.Thread | None = None
        # SimpleQueue alone may be signalled from a finalizer.
        self._alarm: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._garbage: deque[int] = deque()
        self._garbage_announced = False
        self._doubtful: deque[tuple[float, list[int]]] = deque()

    def within(
        self, work: Callable[[], _Result], deadline: Deadline, effect: Effect = Effect.NONE
    ) -> _Result:
        """Does work in an open session, with retries, and once more if a new session or freed
        memory may help.

        If it uses a handle that the expiry took, the second attempt fails with that handle's error.
        """
        return self.channel.retrying(lambda: self._within(work, deadline), deadline, effect)

    def _within(self, work: Callable[[], _Result], deadline: Deadline) -> _Result:
        epoch = self.open(deadline)
        try:
            return work()
        except LostArrayError:
            raise
        except Error as error:
            if error.reason == "SESSION_EXPIRED":
                self._expire(epoch)
            elif error.reason != "OUT_OF_MEMORY":
                raise
        self.open(deadline)
        self.flush(deadline)
        return work()

    def open(self, deadline: Deadline) -> int:
        """Makes sure that the session is open, as far as is known, and gives its epoch."""
        self.channel.check_usable()
        if self.is_open:
            return self.epoch
        # No lock is held during a pause, so that it costs other threads none of their time.
        return self.channel.retrying(
            lambda: _holding(self._opening, deadline, lambda: self._open(deadline)), deadline
        )

    def _open(self, deadline: Deadline) -> int:
        if not self.is_open:
            request = _schema.OpenSessionRequest(**self._wishes).SerializeToString()
            self._granted(self.channel.send("OpenSession", request, deadline.left()))
            if self._thread is None:
                self._thread = threading.Thread(target=self._tend, name="tensord", daemon=True)
                self._thread.start()
                atexit.register(self.close)
            self.is_open = True
            self._alarm.put(None)
        return self.epoch

    @contextlib.contextmanager
    def storing(self, count: int) -> Iterator[list[Handle]]:
        """Gives new handles for one call to store under, and frees them if that fails."""
        handles = [Handle(self, next(self._numbers)) for _ in range(count)]
        try:
            yield handles
        except BaseException as error:
            for handle in handles:
                handle.free()
            # A call that the client gave up may yet take effect, after the first Free.
            unanswered = ("CANCELLED", "DEADLINE_EXCEEDED", "UNAVAILABLE")
            if handles and (not isinstance(error, Error) or error.code in unanswered):
                due = time.monotonic() + _RETRY_AFTER_SECONDS
                self._doubtful.append((due, [handle.number for handle in handles]))
                self._alarm.put(None)
            raise

    def discard(self, number: int) -> None:
        """Has a handle freed soon."""
        self._garbage.append(number)
        if not self._garbage_announced:
            self._garbage_announced = True
            self._alarm.put(None)

    @contextlib.contextmanager
    def taking_garbage(self, most: int) -> Iterator[list[int]]:
        """Gives handles for a call to free, and takes them back if that fails."""
        numbers: list[int] = []
        try:
            with contextlib.suppress(IndexError):
                while len(numbers) < most:
                    numbers.append(self._garbage.popleft())
            yield numbers
        except BaseException:
            for number in numbers:
                self.discard(number)
            raise

    def flush(self, deadline: Deadline) -> None:
        """Frees now what has been collected."""
        self.channel.retrying(lambda: self._flush_once(deadline), deadline)

    def _flush_once(self, deadline: Deadline) -> None:
        if self._thread is None:
            return
        self.channel.check_usable()
        _holding(self._freeing, deadline, lambda: self._flush(deadline))

    def _flush(self, deadline: Deadline) -> None:
        while self._garbage:
            epoch = self.epoch
            with self.taking_garbage(min(_FREES_PER_CALL, self.max_message // 16)) as numbers:
                refs = [{"handle": number} for number in numbers]
                request = _schema.FreeRequest(tensors=refs, missing_ok=True)
                try:
                    self.channel.send("Free", request.SerializeToString(), deadline.left())
                except Error as error:
                    if error.reason != "SESSION_EXPIRED":
                        raise
                    self._expire(epoch)

    def try_flush(self, deadline: Deadline | None = None) -> bool:
        """The same, but what cannot be freed soon is left to the thread."""
        left = None if deadline is None else deadline.left()
        try:
            self._flush_once(
                Deadline(_CHORE_SECONDS if left is None else min(left, _CHORE_SECONDS))
            )
        except Error:
            return False
        return True

    def abandon(self) -> None:
        """Has the thread close the session. A finalizer may call this."""
        self._closing = True
        self._alarm.put(None)

    def close(self) -> None:
        """Ends the session and the channel. If the daemon is out of reach, the lease ends it."""
        if self._thread is None or self.channel.is_inherited():
            self.channel.close()
            return
        atexit.unregister(self.close)
        with contextlib.suppress(Error):
            self.channel.send("CloseSession", b"", _CHORE_SECONDS)
        self.channel.close()
        self.abandon()
        if threading.current_thread() is not self._thread:
            self._thread.join(_CHORE_SECONDS)

    def _granted(self, reply: bytes) -> None:
        session: Any = _wire.parse(_schema.Session, reply)
        self.lease = session.lease_seconds or self.lease
        self.max_message = min(session.limits.max_message_bytes or self.max_message, 1 << 30)
        self.max_nodes = session.limits.max_nodes or self.max_nodes
        self._renew_at = time.monotonic() + self.lease / 3

    def _expire(self, epoch: int) -> None:
        with self._opening:
            if self.epoch == epoch:
                self.is_open = False
                self.epoch += 1

    def _tend(self) -> None:
        free_at = math.inf
        while not self._closing:
            now = time.monotonic()
            while self._doubtful and self._doubtful[0][0] <= now:
                for number in self._doubtful.popleft()[1]:
                    self.discard(number)
            if self.is_open and self._renew_at <= now:
                self._renew()
            if free_at <= now:
                self._garbage_announced = False
                free_at = math.inf if self.try_flush() else now + _RETRY_AFTER_SECONDS
            if self._garbage_announced and free_at == math.inf:
                free_at = now + _FREE_AFTER_SECONDS

            wake_at = min(
                free_at,
                self._renew_at if self.is_open else math.inf,
                self._doubtful[0][0] if self._doubtful else math.inf,
            )
            with contextlib.suppress(queue.Empty):
                self._alarm.get(timeout=min(max(wake_at - time.monotonic(), 0), 3600))
        self.close()

    def _renew(self) -> None:
        epoch = self.epoch
        try:
            reply = self.channel.send("RenewSession", b"", _CHORE_SECONDS, wait_for_link=True)
            self._granted(reply)
        except Error as error:
            if error.reason == "SESSION_EXPIRED":
                self._expire(epoch)
            else:
                self._renew_at = time.monotonic() + min(self.lease / 10, _RETRY_AFTER_SECONDS)


def _holding(lock: "threading.RLock", deadline: Deadline, work: Callable[[], _Result]) -> _Result:
    """Waits for another thread's call no longer than for one's own.

    Ctrl-C could strike inside a context manager, so none stands between the lock and its release.
    """
    left = deadline.left()
    try:
        if not lock.acquire(timeout=-1 if left is None else max(left, 0)):
            raise Error("the deadline passed while the daemon was being asked", "DEADLINE_EXCEEDED")
        return work()
    finally:
        try:  # noqa: SIM105
            lock.release()
        except RuntimeError:  # It was never taken.
            pass
