"""Lazy expressions: values, the nodes that make them, and when to stop being lazy."""

import enum
import itertools
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dtypes
from ._session import Handle

# A value up to this size may stay on the host and travel inside each program that uses it.
SMALL_BYTES = 64 * 1024

# A value's sums count a shared part once for each path to it, so they only say when to look. What
# a look finds must then pass the lower bar.
_LOOK_AT_NODES, _CUT_AT_NODES = 1024, 256
_LOOK_AT_BYTES, _CUT_AT_BYTES = 32 << 20, 16 << 20
_CUT_AT_ORPHANS = 5
_DEEPEST = 4096

_CHECKPOINT_DEPTH = 32
_MOST_CHECKPOINTS = 16

_SERIAL_NUMBERS = itertools.count()


class Node:
    """An op with its inputs. ``head`` is its Node message, all but those."""

    __slots__ = ("head", "inputs", "ran")

    def __init__(self, head: bytes, inputs: "tuple[Operand, ...]") -> None:
        self.head = head
        self.inputs = inputs
        self.ran = False


class Value:
    """What an array stands for. Its elements never change, though their whereabouts do.

    Attributes:
        state: The node that would make it, or else its handle, or its elements on the host. It is
            replaced at one stroke and never goes back to a node, so threads need no lock.
        owner: The array, if it has had one.
        waiting: The nodes that read it and have never run.
        depth, nodes, held: The longest path, the nodes and the bytes of leaves behind it, at most.
        oldest: The serial number of the first of those nodes.
        widest: The elements of its largest leaf.
    """

    __slots__ = (
        "depth",
        "dtype",
        "dtype_name",
        "held",
        "nodes",
        "oldest",
        "owner",
        "shape",
        "size",
        "state",
        "waiting",
        "widest",
    )
    depth: int
    nodes: int
    held: int
    oldest: int
    widest: int

    def __init__(self, dtype: np.dtype[Any], shape: tuple[int, ...], state: "State") -> None:
        self.dtype_name = _dtypes.name_of(dtype)
        self.dtype = _dtypes.from_name(self.dtype_name)
        self.shape = shape
        self.size = math.prod(shape)
        self.owner: weakref.ref[Any] | None = None
        self.waiting = 0
        self.state = state
        self.oldest = 0
        if not isinstance(state, Node):
            self.settle(state)
            return
        depth = nodes = held = widest = 0
        oldest = serial = next(_SERIAL_NUMBERS)
        for each in state.inputs:
            if isinstance(each, Value):
                each.waiting += 1
                nodes += each.nodes
                held += each.held
                depth = each.depth if each.depth > depth else depth
                widest = each.widest if each.widest > widest else widest
                if each.nodes and each.oldest < oldest:
                    oldest = each.oldest
        self.oldest, self.held, self.widest = oldest, held, widest
        self.depth, self.nodes = depth + 1, min(nodes, serial - oldest) + 1

    @property
    def nbytes(self) -> int:
        """The size of its elements."""
        return self.size * self.dtype.itemsize

    def settle(self, state: "Handle | NDArray[Any]") -> None:
        """Makes it a leaf, which lets go of all that was behind it."""
        self.state = state
        self.depth, self.nodes, self.held, self.widest = 0, 0, self.nbytes, self.size

    def is_owned(self) -> bool:
        """Whether its array is alive."""
        return self.owner is not None and self.owner() is not None

    def is_spread(self) -> bool:
        """Whether broadcasting has made it large. Fusion may never have to store such a value."""
        return self.size > self.widest and self.nbytes > SMALL_BYTES


class Absent(enum.Enum):
    """Stands for an optional input that is left out before another."""

    INPUT = enum.auto()


State = Node | Handle | NDArray[Any]
Operand = Value | bool | int | float | Absent


def walk(roots: Sequence[Value]) -> tuple[dict[Value, Node], list[Value]]:
    """The values still to be made, each after its inputs, and the leaves that they come from."""
    order: dict[Value, Node] = {}
    leaves = []
    seen = set()
    stack: list[tuple[Value, Node | None]] = [(root, None) for root in reversed(roots)]
    while stack:
        value, node = stack.pop()
        if node is not None:
            order[value] = node
        elif value not in seen:
            seen.add(value)
            state = value.state
            if isinstance(state, Node):
                stack.append((value, state))
                stack += [(each, None) for each in state.inputs[::-1] if isinstance(each, Value)]
            else:
                leaves.append(value)
    return order, leaves


def is_overgrown(value: Value) -> bool:
    """Whether a new value has so much behind it that it should be computed now.

    That is many nodes, or many bytes in leaves that nothing else needs, as in a sum over batches.
    """
    if value.nodes <= _LOOK_AT_NODES and value.held <= _LOOK_AT_BYTES:
        return False
    if value.is_spread() and value.depth < _DEEPEST:
        return False
    order, leaves = walk([value])
    orphans = [leaf.nbytes for leaf in leaves if not leaf.is_owned()]
    if value.nodes > _LOOK_AT_NODES and len(order) > _CUT_AT_NODES:
        return True
    value.nodes, value.held = len(order), sum(leaf.nbytes for leaf in leaves)
    value.depth = min(value.depth, len(order))
    return len(orphans) >= _CUT_AT_ORPHANS and sum(orphans) > _CUT_AT_BYTES


def checkpoints(order: dict[Value, Node]) -> list[Value]:
    """The values of a program that are worth keeping, although nobody has asked for them.

    They end long chains and will be wanted again. Without them, a loop that reads something at each
    step would compute its state from the start each time.
    """
    for node in order.values():
        if not node.ran:
            node.ran = True
            for each in node.inputs:
                if isinstance(each, Value):
                    each.waiting -= 1
    wanted = [
        value
        for value in order
        if value.depth >= _CHECKPOINT_DEPTH
        and (value.waiting > 0 or value.is_owned())
        and not value.is_spread()
    ]
    return wanted[-_MOST_CHECKPOINTS:]
