"""An array's device, and how elements get there."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _graph, _transfer
from ._builder import Builder
from ._deadline import NO_DEADLINE, Deadline
from ._error import invalid
from ._graph import SMALL_BYTES, Node, Value
from ._session import Handle

if TYPE_CHECKING:
    from ._array import Array

_NAME = re.compile("auto|cpu|cuda(:[0-9]+)?")


class Place(str):
    """A device's name that also knows its client, so that ``device=x.device`` means both."""

    builder: Builder

    def __new__(cls, builder: Builder) -> "Place":
        place = super().__new__(cls, builder.device or "auto")
        place.builder = builder
        return place

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def builder_on(device: object, otherwise: Builder) -> Builder:
    """The builder for a device. A plain name is one of the client that otherwise serves."""
    if isinstance(device, Place):
        return device.builder
    if not isinstance(device, str) or not _NAME.fullmatch(device):
        raise invalid(f'{device!r} is not a device; use "cpu", "cuda:N", "cuda" or "auto"')
    return otherwise.on(device)


def copy_of(builder: Builder, host: NDArray[Any]) -> Value:
    """A value that no longer depends on the caller's array."""
    dtype, deadline = _graph.form_of(host.dtype, host.shape).dtype, NO_DEADLINE
    builder.learn_ops(deadline)
    if host.nbytes <= SMALL_BYTES:
        return Value(dtype, host.shape, np.array(host, dtype, order="C"))
    device = None if builder.device == "auto" else builder.device
    return Value(dtype, host.shape, _transfer.put(builder.session, host, None, device, deadline))


def to_device(
    x: "Array", device: str, /, *, stream: None = None, timeout: float | None = None
) -> "Array":
    """The array on a device, where whatever is built from it is then computed.

    If its elements come from another device, it is computed there and copied now. If it has the
    device already, this is the array itself.
    """
    if stream is not None:
        raise invalid("stream must be None: the daemon has its own")
    target = builder_on(device, x._builder)
    if target is x._builder:
        return x
    target.value_of(x)
    state, name = x._value.state, target.device or "auto"
    leaves = _graph.walk([x._value])[1] if isinstance(state, Node) else [x._value]
    homes = {each.state.device for each in leaves if isinstance(each.state, Handle)}
    is_there = name == "auto" or all(name in (home, home.partition(":")[0]) for home in homes)
    moved = x.copy() if is_there else x._copy(None, name, Deadline(timeout))
    moved._builder = target
    return moved
