"""Put, Get and Copy: tensors of any size, with no whole copy beside the caller's own."""

import functools
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _replies, _schema, _wire
from ._channel import ANNOUNCE_ABOVE_BYTES, Channel
from ._deadline import Deadline
from ._replies import TensorInfo
from ._retry import Effect
from ._session import Handle, Session

_CHUNK_BYTES = 1 << 20
_CHUNK_HEAD_BYTES = 16


class Name(NamedTuple):
    """A name to store under, and what its tensor is to be."""

    text: str
    durable: bool
    shared: bool


def _destination(handle: Handle, name: Name | None) -> dict[str, object]:
    """The fields that a PutRequest and a CopyRequest have in common."""
    if name is None:
        return {"keep": {"handle": handle.number}}
    keep = {"handle": handle.number, "name": name.text}
    return {"keep": keep, "durable": name.durable, "shared": name.shared}


def put(
    session: Session, array: NDArray[Any], name: Name | None, device: str | None, deadline: Deadline
) -> Handle:
    """Stores an array under a new handle, and under the name if there is one."""
    tensor_field = _schema.PutRequest.TENSOR_FIELD_NUMBER
    whole = _wire.encode_tensor(array, True).as_field(tensor_field)

    def send() -> Handle:
        if array.nbytes >= _CHUNK_BYTES:
            session.flush(deadline)  # A Put takes no garbage along, and may need its room.
        with session.storing(1) as (handle,):
            request = _schema.PutRequest(device=device, **_destination(handle, name))
            head = _wire.Encoded(request.SerializeToString())
            if _wire.size_of([head, whole]) <= min(ANNOUNCE_ABOVE_BYTES, session.max_message):
                reply = session.channel.send("Put", _wire.join([head, whole]), deadline.left())
            else:
                first = _wire.join([head, _wire.encode_tensor(array, False).as_field(tensor_field)])
                chunk_bytes = min(_CHUNK_BYTES, session.max_message - _CHUNK_HEAD_BYTES)
                reply = session.channel.put(_messages(first, array, chunk_bytes), deadline.left())
            handle.device = _wire.parse(_schema.TensorInfo, reply).device
            return handle

    return session.within(send, deadline, Effect.NAMES if name else Effect.NONE)


def _messages(first: bytes, array: NDArray[Any], chunk_bytes: int) -> Iterator[bytes]:
    yield first
    for piece in _wire.pieces(array, chunk_bytes):
        chunk = _wire.Encoded(b"", piece).as_field(_schema.PutRequest.CHUNK_FIELD_NUMBER)
        yield _wire.join([chunk])


def get(session: Session, source: Handle | str, deadline: Deadline) -> NDArray[Any]:
    """Fetches a resident tensor. One that has a name needs no session."""
    fetch = functools.partial(_fetch, session.channel, source, deadline)
    if isinstance(source, str):
        return session.channel.retrying(fetch, deadline)
    return session.within(fetch, deadline)


def _fetch(channel: Channel, source: Handle | str, deadline: Deadline) -> NDArray[Any]:
    receiver = _Receiver()
    request = _schema.GetRequest(tensor=_ref(source)).SerializeToString()
    channel.get(request, receiver.take, deadline.left())
    return receiver.finish()


class _Receiver:
    """Fills an array from GetReply messages."""

    def __init__(self) -> None:
        self._array: NDArray[Any] | None = None
        self._unfilled = np.empty(0, np.uint8)

    def take(self, message: bytes) -> None:
        chunk_field = _schema.GetReply.CHUNK_FIELD_NUMBER
        reply, chunks = _wire.parse_without(_schema.GetReply, memoryview(message), chunk_field)
        if self._array is None:
            info = _replies.tensor_info_from(reply.info)
            size = math.prod(info.shape) * info.dtype.itemsize
            if min(info.shape, default=0) < 0 or size != info.bytes:
                raise _wire.malformed(f"{info.bytes} bytes for {info.dtype} of shape {info.shape}")
            self._array = np.empty(info.shape, info.dtype)
            self._unfilled = self._array.reshape(-1).view(np.uint8)
        for chunk in chunks[-1:]:
            if len(chunk) > len(self._unfilled):
                raise _wire.malformed("the chunks run past the tensor's length")
            self._unfilled[: len(chunk)] = np.frombuffer(chunk, np.uint8)
            self._unfilled = self._unfilled[len(chunk) :]

    def finish(self) -> NDArray[Any]:
        if self._array is None or len(self._unfilled):
            raise _wire.malformed("the chunks end before the tensor does")
        if sys.byteorder != "little":
            self._array.view(f"u{self._array.itemsize}").byteswap(inplace=True)
        return self._array


def copy(
    session: Session,
    source: Handle | str,
    name: Name | None,
    device: str | None,
    deadline: Deadline,
) -> tuple[Handle, TensorInfo]:
    """Gives a tensor a new handle, and a name and another device if they are given."""

    def send() -> tuple[Handle, TensorInfo]:
        with session.storing(1) as (handle,):
            info = _send_copy(session.channel, source, _destination(handle, name), device, deadline)
            handle.device = info.device
            return handle, info

    return session.within(send, deadline, Effect.NAMES if name else Effect.NONE)


def move(session: Session, source: Handle | str, device: str, deadline: Deadline) -> None:
    """Has a handle or a name lead to another device."""
    send = functools.partial(_send_copy, session.channel, source, {}, device, deadline)
    if isinstance(source, str):
        session.channel.retrying(send, deadline, Effect.NAMES)
    else:
        source.device = session.within(send, deadline).device


def _send_copy(
    channel: Channel,
    source: Handle | str,
    to: Mapping[str, object],
    device: str | None,
    deadline: Deadline,
) -> TensorInfo:
    request = _schema.CopyRequest(tensor=_ref(source), device=device, **to)
    reply = channel.send("Copy", request.SerializeToString(), deadline.left())
    return _replies.tensor_info_from(_wire.parse(_schema.TensorInfo, reply))


def _ref(source: Handle | str) -> Mapping[str, object]:
    return {"name": source} if isinstance(source, str) else source.ref()
