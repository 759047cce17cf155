"""Lazy expressions: values, the nodes that make them, and when to stop being lazy."""

import enum
import functools
import itertools
import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _dtypes
from ._session import Handle

# A value up to this size may stay on the host and travel inside each program that uses it.
SMALL_BYTES = 64 * 1024

# A value's sums count a shared part once for each path to it, so they only say when to look. What
# a look finds must then pass the lower bar.
LOOK_AT_NODES, _CUT_AT_NODES = 1024, 256
LOOK_AT_BYTES, _CUT_AT_BYTES = 32 << 20, 16 << 20
_CUT_AT_ORPHANS = 5
_DEEPEST = 4096

_SERIAL_NUMBERS = itertools.count()


class _Tally:
    stored_bytes = 0  # Of all values that have become resident. It only says when to look.


tally = _Tally()


class Form:
    """A dtype with a shape. Equal ones are mostly one object, which makes it a cheap key."""

    __slots__ = ("dtype", "dtype_name", "nbytes", "shape", "size")

    def __init__(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self.dtype_name = _dtypes.name_of(dtype)
        self.dtype = _dtypes.from_name(self.dtype_name)
        self.shape = shape
        self.size = math.prod(shape)
        self.nbytes = self.size * self.dtype.itemsize


form_of = functools.lru_cache(maxsize=4096)(Form)


class Making(enum.Enum):
    """How the daemon comes by an op's elements."""

    VIEW = enum.auto()  # They are its input's.
    FUSED = enum.auto()  # Each follows from few others, and may never be stored.
    WHOLE = enum.auto()  # They are dear, or are stored in any case.
    FOUND = enum.auto()  # They decide its shape, which until then is a bound. No node may read it.


class Recipe(NamedTuple):
    """All of an op's use that does not depend on which arrays it is given.

    Attributes:
        head: Its Node message, without the inputs.
        form: That of its result.
        width: The result's size if it is made whole, or else 0.
    """

    head: bytes
    form: Form
    making: Making
    width: int


def recipe(head: bytes, form: Form, making: Making) -> Recipe:
    """Fills in the rest."""
    return Recipe(head, form, making, form.size if making is Making.WHOLE else 0)


class Node:
    """An op with its inputs. `derive` makes it."""

    __slots__ = ("head", "inputs", "ran", "recipe")
    head: bytes
    inputs: "Sequence[Operand]"
    ran: bool
    recipe: Recipe


class Value:
    """What an array stands for. Its elements never change, though their whereabouts do.

    Attributes:
        state: The node that would make it, or else its handle, or its elements on the host. It is
            replaced at one stroke and never goes back to a node, so threads need no lock.
        owner: The array, if it has had one.
        waiting: The nodes that read it and have never run.
        depth, nodes, held: The longest path, the nodes and the bytes of leaves behind it, at most.
        oldest: The serial number of the first of those nodes.
        widest: The elements of its largest leaf, or of the largest value that is made whole.
        made_by: The recipe, if the client has chosen to keep it.
    """

    __slots__ = (
        "__weakref__",
        "depth",
        "dtype",
        "form",
        "held",
        "made_by",
        "nodes",
        "oldest",
        "owner",
        "shape",
        "state",
        "waiting",
        "widest",
    )
    depth: int
    nodes: int
    held: int
    widest: int
    state: "State"

    def __init__(
        self, dtype: np.dtype[Any], shape: tuple[int, ...], state: "Handle | NDArray[Any]"
    ) -> None:
        """Makes a leaf. `derive` makes the others."""
        self.form = form = form_of(dtype, shape)
        self.dtype = form.dtype
        self.shape = shape
        self.owner: weakref.ref[Any] | None = None
        self.made_by: Recipe | None = None
        self.waiting = self.oldest = 0
        self.settle(state)

    @property
    def dtype_name(self) -> str:
        """The protocol's name for its dtype."""
        return self.form.dtype_name

    @property
    def size(self) -> int:
        """The number of its elements."""
        return self.form.size

    @property
    def nbytes(self) -> int:
        """The size of its elements."""
        return self.form.nbytes

    def settle(self, state: "Handle | NDArray[Any]") -> None:
        """Makes it a leaf, which lets go of all that was behind it."""
        self.state = state
        self.depth, self.nodes, self.held, self.widest = 0, 0, self.form.nbytes, self.form.size
        if type(state) is Handle:
            tally.stored_bytes += self.held

    def count_as_stored(self) -> None:
        """Says that it stands for an array of its own size, however little it is made from."""
        self.widest = max(self.widest, self.size)

    def awaits_shape(self) -> bool:
        """Whether its shape is only a bound. No array may stand for it yet."""
        return isinstance(self.state, Node) and self.state.recipe.making is Making.FOUND

    def take_shape(self, shape: tuple[int, ...]) -> None:
        """Replaces that bound."""
        self.form, self.shape = form_of(self.dtype, shape), shape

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
Operand = Value | bool | int | float | complex | Absent


_new = object.__new__


def derive(recipe: Recipe, inputs: Sequence[Operand]) -> Value:
    """A lazy value. Every op that is built comes through here, so it calls no constructor."""
    node, value = Node(), _new(Value)
    node.head, form, _, widest = node.recipe = recipe
    node.inputs = inputs
    node.ran = False
    depth = nodes = held = 0
    oldest = serial = next(_SERIAL_NUMBERS)
    for each in inputs:
        if type(each) is Value:
            each.waiting += 1
            held += each.held
            if each.widest > widest:
                widest = each.widest
            if each.nodes:
                nodes += each.nodes
                if each.depth > depth:
                    depth = each.depth
                if each.oldest < oldest:
                    oldest = each.oldest
    value.state = node
    value.form = form
    value.dtype = form.dtype
    value.shape = form.shape
    value.owner = value.made_by = None
    value.waiting = 0
    value.oldest = oldest
    value.held = held
    value.widest = widest
    value.depth = depth + 1
    value.nodes = (nodes if nodes < serial - oldest else serial - oldest) + 1
    return value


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
    if value.nodes <= LOOK_AT_NODES and value.held <= LOOK_AT_BYTES:
        return False
    if value.is_spread() and value.depth < _DEEPEST:
        return False
    order, leaves = walk([value])
    if value.nodes > LOOK_AT_NODES and len(order) > _CUT_AT_NODES:
        return True
    value.nodes, value.held = len(order), sum(leaf.nbytes for leaf in leaves)
    value.depth = min(value.depth, len(order))
    return orphaned_bytes(leaves) > 0


def orphaned_bytes(leaves: Sequence[Value]) -> int:
    """The size of those that no array stands for, or 0 if they are too few or small to matter."""
    sizes = [leaf.nbytes for leaf in leaves if not leaf.is_owned()]
    return sum(sizes) if len(sizes) >= _CUT_AT_ORPHANS and sum(sizes) > _CUT_AT_BYTES else 0
