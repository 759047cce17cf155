"""Lays out the nodes of a lazy expression as a RunRequest."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _arguments, _schema, _wire
from ._graph import Absent, Node, Operand, Value
from ._session import Handle

# The most bytes that framing adds to an operand, a node or an output, and to each number in one.
_FRAME_BYTES, _NUMBER_BYTES = 32, 10

_NO_VALUE = 2**32 - 1

_INPUTS = _schema.RunRequest.INPUTS_FIELD_NUMBER
_NODES = _schema.RunRequest.NODES_FIELD_NUMBER
_NODE_INPUTS = _schema.Node.INPUTS_FIELD_NUMBER


def integer_attributes(**attrs: Sequence[int]) -> bytes:
    """Part of a Node message: lists of integers that fit i64."""
    return b"".join([_integers(name, *items) for name, items in attrs.items()])


@functools.lru_cache(maxsize=1024)
def _integers(name: str, *items: int) -> bytes:
    node = _schema.Node()
    add = node.attrs[name].list_value.items.add
    for item in items:
        add(int_value=item)
    encoded: bytes = node.SerializeToString()
    return encoded


def description_bytes(value: Value) -> int:
    """The most that a value's Tensor message, or its Output, takes without the elements."""
    return _FRAME_BYTES + _NUMBER_BYTES * len(value.shape)


def fit(steps: Sequence[tuple[Value, Node]], room: int, most_nodes: int) -> int:
    """How many of the first steps one program can hold; at least one.

    Each is counted as two outputs, in the request and in the reply: one kept and one sent back.
    """
    seen = set()
    operands = 0
    for count, (value, node) in enumerate(steps):
        operands += max(len(node.inputs), 2)
        room -= len(node.head) + 2 * (_FRAME_BYTES + description_bytes(value))
        for each in node.inputs:
            room -= _FRAME_BYTES
            if isinstance(each, Value) and each not in seen:
                seen.add(each)
                if isinstance(each.state, np.ndarray):
                    room -= each.nbytes + description_bytes(each)
        if count and (room < 0 or operands > most_nodes):
            return count
    return len(steps)


class Program:
    """Steps in order, whose other inputs are all leaves."""

    def __init__(self, steps: Sequence[tuple[Value, Node]], dry_run: bool = False) -> None:
        self.handles: list[Handle] = []  # Held, so that none is freed under the program.
        self._inputs: list[_wire.Encoded] = []
        self._dry_run = dry_run
        self._numbers: dict[object, int] = {Absent.INPUT: _NO_VALUE}

        made = {value for value, _ in steps}
        keys = [[self._declare(each, made) for each in node.inputs] for _, node in steps]
        self._nodes: list[bytes] = []
        for (value, node), inputs in zip(steps, keys, strict=True):
            self._numbers[value] = self._add(node.head, [self._numbers[key] for key in inputs])

    def number_of(self, value: Value) -> int:
        """The number by which an output names a value."""
        return self._numbers[value]

    def encode(self, fields: Mapping[str, Any]) -> bytes:
        """The request, with these other fields."""
        rest = _schema.RunRequest(dry_run=self._dry_run, **fields).SerializeToString()
        return _wire.join([_wire.Encoded(b"".join([*self._nodes, rest])), *self._inputs])

    def _add(self, head: bytes, inputs: list[int]) -> int:
        packed = _wire.field(_NODE_INPUTS, b"".join(map(_wire.varint, inputs)))
        self._nodes.append(_wire.field(_NODES, head + packed))
        return len(self._inputs) + len(self._nodes) - 1

    def _declare(self, operand: Operand, made: set[Value]) -> object:
        """Gives an operand's key, and makes it an input if it is new and no step makes it."""
        if operand in made or operand is Absent.INPUT:
            return operand
        # Python takes 1, 1.0 and True for one key, and 0.0 and -0.0 for another.
        key = operand if isinstance(operand, Value) else (type(operand), repr(operand))
        if key not in self._numbers:
            self._numbers[key] = len(self._inputs)
            self._inputs.append(self._encode_operand(operand).as_field(_INPUTS))
        return key

    def _encode_operand(self, operand: Operand) -> _wire.Encoded:
        message = _schema.Operand()
        if not isinstance(operand, Value):
            _arguments.set_number(message.scalar, operand)
        elif isinstance(state := operand.state, Handle):
            self.handles.append(state)
            message.resident.handle = state.ref()["handle"]
        else:
            assert not isinstance(state, Node)
            tensor = _wire.encode_tensor(state, not self._dry_run)
            return tensor.as_field(_schema.Operand.TENSOR_FIELD_NUMBER)
        return _wire.Encoded(message.SerializeToString())
