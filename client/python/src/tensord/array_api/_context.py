"""Which client a function of the namespace uses, and how it builds an op there.

A function follows its ``device``, then its array arguments, and only then the default client.
"""

import threading
from typing import Any

from numpy.typing import NDArray

from .. import _arguments, _placement
from .._array import Array, from_host
from .._builder import Builder, first_array
from .._client import Client, connect

_lock = threading.Lock()
_client: Client | None = None


def get_client() -> Client:
    """The client on which new arrays are made. Unless one was set, it is ``tensord.connect()``."""
    global _client
    if (client := _client) is not None:
        return client
    with _lock:
        if _client is None:
            _client = connect()
        return _client


def set_client(client: Client | None, /) -> Client | None:
    """Makes new arrays on this client, in every thread, and returns the one that it replaces.

    Arrays that exist stay with their own. After None, the next array connects to TENSORD_ADDR.
    """
    global _client
    if client is not None and not isinstance(client, Client):
        raise TypeError(f"expected a tensord.Client or None, got {type(client).__name__}")
    with _lock:
        previous, _client = _client, client
    return previous


def replace_client(old: Client, new: Client | None) -> None:
    """Sets the default client, unless another has taken the old one's place."""
    global _client
    with _lock:
        if _client is old:
            _client = new


def builder_for(*arguments: object, device: str | None = None) -> Builder:
    """The builder of the first array among the arguments, or else the default client's."""
    if isinstance(device, _placement.Place):
        return device.builder
    for each in arguments:
        if (inner := each if isinstance(each, Array) else first_array(each)) is not None:
            builder = inner._builder
            break
    else:
        builder = get_client()._builder
    return builder if device is None else _placement.builder_on(device, builder)


def op(name: str, /, *inputs: object, device: str | None = None, **attrs: object) -> Array:
    """The lazy result of one op. An attribute that is None is left out."""
    builder = builder_for(*inputs, device=device)
    return Array(builder, builder.apply(name, inputs, attrs))


def array(x: object, /, *beside: object) -> Array:
    """x if it is an array, or else an array of its elements on the client of those beside it."""
    if isinstance(x, Array):
        return x
    if (inner := first_array(x)) is not None:
        return inner._beside(x)
    return from_host(builder_for(*beside), _arguments.as_array(x))


def described(x: object, /) -> Array | NDArray[Any]:
    """Something with the dtype and shape of x. No element is fetched or uploaded for it."""
    inner = first_array(x)
    return _arguments.as_array(x) if inner is None else inner._beside(x)
