"""Lazy results that a loop sets aside, such as a list of losses, and when to compute them.

No later step reads them, so no cut of the loop's own expression reaches them. Each would hold on to
the data of its step until it was read.
"""

import threading
import weakref

from . import _graph
from ._graph import LOOK_AT_BYTES, Node, Value

# A result up to this size is worth bringing to the client unasked.
TINY_BYTES = 1024
_LEAST_ROOM = 256


class Backlog:
    """The values that are much smaller than what lies behind them. It keeps none alive."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._noted: list[weakref.ref[Value]] = []
        self._room = _LEAST_ROOM
        self._looked_at = _graph.tally.stored_bytes

    def note(self, value: Value) -> None:
        """Takes a new value, whose array is yet to be made."""
        if 2 * value.nbytes < value.held and not value.is_spread():
            with self._lock:
                if len(self._noted) >= self._room:
                    self._keep(self._waiting())
                self._noted.append(weakref.ref(value))

    def take_tiny(self) -> list[Value]:
        """Those to compute along with a cut, whose work they are likely to share."""
        with self._lock:
            waiting = self._waiting()
            self._keep([each for each in waiting if each.nbytes > TINY_BYTES])
        return [each for each in waiting if each.nbytes <= TINY_BYTES]

    def take_if_heavy(self) -> list[Value]:
        """All, if they hold much that nothing else needs. It looks once much has been stored."""
        if _graph.tally.stored_bytes - self._looked_at <= LOOK_AT_BYTES:
            return []
        with self._lock:
            self._looked_at = _graph.tally.stored_bytes
            waiting = self._waiting()
            results = sum(each.nbytes for each in waiting)
            is_heavy = _graph.orphaned_bytes(_graph.walk(waiting)[1]) > 2 * results
            self._keep([] if is_heavy else waiting)
        return waiting if is_heavy else []

    def _waiting(self) -> list[Value]:
        alive = (each for noted in self._noted if (each := noted()) is not None)
        return [each for each in alive if each.is_owned() and isinstance(each.state, Node)]

    def _keep(self, values: list[Value]) -> None:
        self._noted = [*map(weakref.ref, values)]
        self._room = 2 * len(values) + _LEAST_ROOM
