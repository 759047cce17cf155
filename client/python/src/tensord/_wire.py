"""Protobuf framing by hand, so that tensor bytes never pass through the protobuf library.

grpcio takes and gives whole `bytes` objects. An input is therefore copied once, into the request,
and a result once, out of the reply into memory that is aligned and writable.
"""

import functools
import io
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from . import _dtypes, _schema
from ._error import Error

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


@dataclass(slots=True)
class Encoded:
    """Part of a message: bytes, and then the elements of an array that is not copied yet."""

    head: bytes
    elements: NDArray[Any] | None = None

    def size(self) -> int:
        """Its length on the wire."""
        return len(self.head) + (0 if self.elements is None else self.elements.nbytes)

    def as_field(self, number: int) -> "Encoded":
        """The same, as a length-delimited field of an enclosing message."""
        prefix = varint(number << 3 | _DELIMITED) + varint(self.size())
        return Encoded(prefix + self.head, self.elements)


def encode_tensor(array: NDArray[Any], with_elements: bool) -> Encoded:
    """A Tensor message."""
    head = _schema.Tensor(dtype=_dtypes.name_of(array.dtype), shape=array.shape).SerializeToString()
    if not with_elements or array.size == 0:
        return Encoded(head)
    data = Encoded(b"", array).as_field(_schema.Tensor.DATA_FIELD_NUMBER)
    return Encoded(head + data.head, array)


def size_of(parts: list[Encoded]) -> int:
    """The length of the message that they make."""
    return sum(part.size() for part in parts)


def join(parts: list[Encoded]) -> bytes:
    """Puts a message together, making each array row-major and little-endian as it is copied."""
    if all(part.elements is None or _is_in_wire_order(part.elements) for part in parts):
        runs: list[bytes | memoryview] = []
        for part in parts:
            runs.append(part.head)
            if part.elements is not None:
                runs.append(part.elements.reshape(-1).view(np.uint8).data)
        return b"".join(runs)
    return _join_reordering(parts, size_of(parts))


def _is_in_wire_order(array: NDArray[Any]) -> bool:
    return array.flags.c_contiguous and array.dtype.isnative and sys.byteorder == "little"


def _join_reordering(parts: list[Encoded], size: int) -> bytes:
    # BytesIO lets a bytes object be filled in place: it adopts the one that it is given, and
    # getvalue() hands that back uncopied once no view of it is left.
    message = io.BytesIO(bytes(size))
    with message.getbuffer() as view:
        offset = 0
        for part in parts:
            start = offset + len(part.head)
            view[offset:start] = part.head
            offset += part.size()
            if part.elements is not None:
                _copy_elements(part.elements, view[start:offset])
    return message.getvalue()


def _copy_elements(array: NDArray[Any], target: memoryview) -> None:
    np.frombuffer(target, f"<{_carrier(array.dtype)}").reshape(array.shape)[...] = _bits(array)


def _carrier(dtype: np.dtype[Any]) -> str:
    """A code that NumPy copies unchanged in either byte order. Complex parts turn one by one."""
    return f"{'c' if dtype.kind == 'c' else 'u'}{dtype.itemsize}"


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    bits = np.dtype(_carrier(array.dtype))
    return array.view(bits if array.dtype.isnative else bits.newbyteorder())


def pieces(array: NDArray[Any], most_bytes: int) -> Iterator[NDArray[Any]]:
    """Cuts an array into views that follow each other in row-major order."""
    if array.nbytes <= most_bytes:
        yield array
        return
    if array.flags.c_contiguous:
        array = array.reshape(-1)
    rows = most_bytes // (array.nbytes // len(array))
    for start in range(0, len(array), max(rows, 1)):
        if rows:
            yield array[start : start + rows]
        else:
            yield from pieces(array[start], most_bytes)


def decode_tensor(message: memoryview) -> tuple[np.dtype[Any], tuple[int, ...], memoryview]:
    """A Tensor's dtype and shape, and its data as a view of the message."""
    tensor, data = parse_without(_schema.Tensor, message, _schema.Tensor.DATA_FIELD_NUMBER)
    return _dtypes.from_name(tensor.dtype), tuple(tensor.shape), data[-1] if data else message[:0]


def decode_array(message: memoryview) -> NDArray[Any]:
    """A Tensor as an array that owns its memory."""
    return array_from(*decode_tensor(message))


def array_from(dtype: np.dtype[Any], shape: tuple[int, ...], data: memoryview) -> NDArray[Any]:
    """Little-endian elements as an array that owns its memory."""
    if any(extent < 0 for extent in shape) or math.prod(shape) * dtype.itemsize != len(data):
        raise malformed(f"{len(data)} bytes for {dtype} of shape {shape}")
    array = np.empty(shape, dtype)
    bits = _carrier(dtype)
    array.reshape(-1).view(bits)[...] = np.frombuffer(data, f"<{bits}")
    return array


def parse(message_type: Any, message: bytes) -> Any:
    """Parses a message that holds no tensor data."""
    try:
        return message_type.FromString(message)
    except DecodeError as error:
        raise malformed(str(error)) from None


def parse_without(
    message_type: Any, message: memoryview, number: int
) -> tuple[Any, list[memoryview]]:
    """Parses all but one length-delimited field, and gives that field's values as views."""
    others, values = [], []
    end = 0
    while end < len(message):
        start = end
        tag, body = _read_varint(message, start)
        wire_type = tag & 7
        if wire_type == _DELIMITED:
            length, body = _read_varint(message, body)
            end = body + length
        elif wire_type == _VARINT:
            _, end = _read_varint(message, body)
        elif wire_type in (_FIXED32, _FIXED64):
            end = body + (4 if wire_type == _FIXED32 else 8)
        else:
            raise malformed(f"wire type {wire_type}")
        if end > len(message):
            raise malformed("a field runs past the end")
        if tag == number << 3 | _DELIMITED:
            values.append(message[body:end])
        else:
            others.append(message[start:end])
    return parse(message_type, b"".join(others)), values


def field(number: int, body: bytes) -> bytes:
    """A length-delimited field."""
    return varint(number << 3 | _DELIMITED) + varint(len(body)) + body


@functools.lru_cache(maxsize=1 << 13)
def varint(value: int) -> bytes:
    """An unsigned number as protobuf writes it."""
    groups = bytearray()
    while value >= 0x80:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    groups.append(value)
    return bytes(groups)


def _read_varint(message: memoryview, offset: int) -> tuple[int, int]:
    """The number at offset, and the offset after it."""
    value = 0
    for index, byte in enumerate(message[offset : offset + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise malformed("a number does not end")


def malformed(cause: str) -> Error:
    """The error for a reply that breaks the protocol."""
    return Error(f"the daemon's reply is malformed: {cause}", "INTERNAL")
