"""Builds lazy values from ops and from what people pass to them."""

import contextlib
import copy
import weakref
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from . import _arguments, _call, _graph, _replies, _schema, _transfer, _wire
from ._backlog import Backlog
from ._deadline import NO_DEADLINE, Deadline
from ._error import Error, invalid
from ._evaluation import Evaluation
from ._graph import LOOK_AT_NODES, SMALL_BYTES, Absent, Node, Operand, Recipe, Value, derive
from ._recall import PLAIN_ATTRIBUTES, attribute_key, store
from ._replies import Op
from ._session import Handle, Session
from ._signature import Signature

if TYPE_CHECKING:
    from ._array import Array

_LONGEST_KEY, _LONGEST_HEAD_BYTES = 32, 1024


class Holder:
    """What the builder knows of an array."""

    __slots__ = ("__weakref__", "_builder", "_value")
    _builder: "Builder"
    _value: Value


def first_array(x: object) -> "Array | None":
    """x if it is an array, or else the first in its nested lists, which NumPy would fetch."""
    if not isinstance(x, (list, tuple)):
        return cast("Array", x) if isinstance(x, Holder) else None
    if not any(issubclass(kind, (Holder, list, tuple)) for kind in set(map(type, x))):
        return None
    return next((found for each in x if (found := first_array(each)) is not None), None)


class Builder:
    """What a client shares with its arrays. When the last of them goes, so does the session."""

    def __init__(self, session: Session, device: str | None) -> None:
        self.session = session
        self.device = device
        self._signatures: dict[str, Signature] = {}
        self._recipes: dict[Hashable, Recipe] = {}
        self.moves: dict[Hashable, Any] = {}  # For views and constants, which go around `apply`.
        self._backlog = Backlog()
        self._origin: Builder | None = None
        self._siblings: weakref.WeakValueDictionary[str, Builder] = weakref.WeakValueDictionary()

    def __del__(self) -> None:
        if self._origin is None:
            self.session.abandon()

    def on(self, device: str) -> "Builder":
        """The builder of the same client's arrays on a device."""
        origin = self._origin or self
        if device == (origin.device or "auto"):
            return origin
        sibling = self._siblings.get(device)
        if sibling is None:
            sibling = copy.copy(origin)
            sibling._origin, sibling.device, sibling._backlog = origin, str(device), Backlog()
            self._siblings[device] = sibling
        return sibling

    def evaluation(self, device: str | None, require: object, deadline: Deadline) -> Evaluation:
        """One on the client's device, unless another is named."""
        device = self.device if device is None else device
        return Evaluation(self.session, device, require, deadline)

    def list_ops(self, name: str | None, deadline: Deadline) -> list[Op]:
        """Asks the daemon for one op, or for all."""
        request = _schema.ListOpsRequest(name=name).SerializeToString()
        reply = self.session.channel.request("ListOps", request, deadline)
        return [_replies.op_from(op) for op in _wire.parse(_schema.ListOpsReply, reply).ops]

    def learn_ops(self, deadline: Deadline) -> None:
        """Fetches the registry once, and opens the session. Building an expression then needs no
        round trip, and reading it only one."""
        if not self._signatures:
            ops = self.list_ops(None, deadline)
            self.session.open(deadline)
            signatures = zip(ops, map(Signature, ops), strict=True)
            self._signatures = {n: each for op, each in signatures for n in (op.name, *op.aliases)}

    def knows(self, op: object) -> bool:
        """Whether `borrow` of this op needs no round trip."""
        return isinstance(op, str) and op in self._signatures and self._signatures[op].is_local

    def value_of(self, array: Holder) -> Value:
        """The value of one of this client's arrays."""
        if array._builder.session is not self.session:
            raise invalid("the array belongs to another client; pass its .numpy()")
        return array._value

    def apply(self, op: str, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Value:
        """The lazy result of an op. It no longer depends on the caller's host arrays.

        One whose shape depends on the data is computed now, and stays resident.

        A use that differs from an earlier one only in its elements and numbers is not checked
        again. So a rule may ask of a weak number only its kind, and which integer dtypes hold it,
        unless its signature `compares_numbers`.
        """
        parts: list[object] = [op]
        operands: list[Operand] = []
        for each in inputs:
            kind = type(each)
            if kind is float or kind is bool or kind is complex:
                parts.append(kind)
            elif kind is int:
                parts.append(each.bit_length() if each >= 0 else ~(~each).bit_length())
            elif isinstance(each, Holder) and each._builder.session is self.session:
                each = each._value
                parts.append(each.form)
            elif (each := _small_leaf(each)) is not None:
                parts.append(each.form)
            else:
                return self._bounded(self._check_and_apply(op, inputs, attrs))
            operands.append(each)
        if attrs:
            for name, each in attrs.items():
                parts += name, each if type(each) in PLAIN_ATTRIBUTES else attribute_key(each)

        key = tuple(parts)
        try:
            value = derive(self._recipes[key], operands)
        except (KeyError, TypeError):  # A part that has no hash is not to be remembered.
            value = None
        if value is None:
            value = self._check_and_apply(op, inputs, attrs)
            self._remember(key, value, len(inputs))
        if value.nodes > LOOK_AT_NODES or value.held > SMALL_BYTES:
            return self._bounded(value)
        return value

    def repeat(self, recipes: Sequence[Recipe], source: Value) -> Value:
        """Applies ops of one input in turn. They were checked for a value of the source's form."""
        for recipe in recipes:
            source = derive(recipe, (source,))
        if source.nodes > LOOK_AT_NODES or source.held > SMALL_BYTES:
            return self._bounded(source)
        return source

    def _remember(self, key: tuple[Any, ...], value: Value, count: int) -> None:
        node = value.state
        if (
            isinstance(node, Node)
            and len(node.inputs) == count  # Or else an input stood for an attribute.
            and self.knows(key[0])
            and not self._signatures[key[0]].compares_numbers
            and len(key) <= _LONGEST_KEY
            and len(node.head) <= _LONGEST_HEAD_BYTES
        ):
            with contextlib.suppress(TypeError):
                store(self._recipes, key, node.recipe)

    def _bounded(self, value: Value) -> Value:
        if heavy := self._backlog.take_if_heavy():
            self.evaluation(None, None, NO_DEADLINE).cut([], heavy)
        if _graph.is_overgrown(value):
            self.evaluation(None, None, NO_DEADLINE).cut([value], self._backlog.take_tiny())
        elif value.held > SMALL_BYTES:
            self._backlog.note(value)
        return value

    def _check_and_apply(
        self, op: str, inputs: Sequence[object], attrs: Mapping[str, object]
    ) -> Value:
        value, borrowed = self.borrow(op, inputs, attrs, NO_DEADLINE)
        for leaf in borrowed:
            assert isinstance(leaf.state, np.ndarray)
            if leaf.nbytes <= SMALL_BYTES:
                leaf.settle(leaf.state.copy())
            else:
                device = _likely_device(value)
                leaf.settle(_transfer.put(self.session, leaf.state, None, device, NO_DEADLINE))
        if value.awaits_shape():
            self.evaluation(None, None, NO_DEADLINE).keep([value])
        return value

    def borrow(
        self, op: str, inputs: Sequence[object], attrs: Mapping[str, object], deadline: Deadline
    ) -> tuple[Value, list[Value]]:
        """The lazy result of an op, and its new leaves, which are the caller's own host arrays."""
        signature = self._signatures.get(op) if isinstance(op, str) else None
        signature = signature or self._look_up(op, deadline)
        borrowed: dict[int, Value] = {}
        try:
            inputs, plain = signature.bind(inputs, attrs)
            operands = tuple([self._operand(x, i, borrowed) for i, x in enumerate(inputs)])
            head = signature.head(plain)
            result = signature.infer(operands, plain) if signature.is_local else None
        except Error as error:
            raise error._at(op) from error.__cause__
        dtype, shape = result or self._ask_type(op, operands, plain, deadline)
        recipe = _graph.recipe(head, _graph.form_of(dtype, shape), signature.making)
        return derive(recipe, operands), list(borrowed.values())

    def _look_up(self, op: str, deadline: Deadline) -> Signature:
        if not _arguments.text(op, "the op's name"):
            raise invalid("the op's name is empty")
        self.learn_ops(deadline)
        if op not in self._signatures:
            # The daemon suggests the nearest name, or has gained the op in a restart.
            self._signatures[op] = Signature(self.list_ops(op, deadline)[0])
        return self._signatures[op]

    def _operand(self, given: Any, index: int, borrowed: dict[int, Value]) -> Operand:
        try:
            if (inner := first_array(given)) is not None:
                return self.value_of(inner._beside(given))
            if given is Absent.INPUT:
                return Absent.INPUT
            if _arguments.is_weak(given):
                _arguments.check_number(given)
                return given  # type: ignore[no-any-return]
            if id(given) not in borrowed:
                array = _arguments.as_array(given)
                borrowed[id(given)] = Value(array.dtype, array.shape, array)
            return borrowed[id(given)]
        except Error as error:
            raise error._at(f"input {index}") from error.__cause__

    def _ask_type(
        self, op: str, operands: Sequence[Operand], attrs: Mapping[str, object], deadline: Deadline
    ) -> tuple[np.dtype[Any], tuple[int, ...]]:
        """A dry run stands in for a rule that a newer daemon has."""
        blanks = [_blank(each) for each in operands]
        request = _wire.join(_call.encode_request(op, blanks, attrs, None, None, True))
        trial = _call.decode_dry_run(self.session.channel.request("Call", request, deadline))
        return trial.dtype, trial.shape


def _small_leaf(given: Any) -> Value | None:
    """A copy of a small NumPy array or scalar, if it is one that needs no further look."""
    if (type(given) is np.ndarray or isinstance(given, np.generic)) and given.nbytes <= SMALL_BYTES:
        try:
            return Value(given.dtype, given.shape, np.array(given))
        except Error:
            return None
    return None


def _blank(operand: Operand) -> object:
    if isinstance(operand, Value):
        return np.broadcast_to(np.zeros((), operand.dtype), operand.shape)
    return None if operand is Absent.INPUT else operand


def _likely_device(value: Value) -> str | None:
    """Where most of the resident bytes behind a value are, so that an upload joins them."""
    sizes: Counter[str] = Counter()
    for leaf in _graph.walk([value])[1]:
        if isinstance(state := leaf.state, Handle):
            sizes[state.device] += leaf.nbytes
    return sizes.most_common(1)[0][0] if sizes else None
