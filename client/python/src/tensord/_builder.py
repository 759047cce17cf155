"""Builds lazy values from ops and from what people pass to them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _arguments, _call, _graph, _replies, _schema, _transfer, _wire
from ._deadline import Deadline
from ._error import Error, invalid
from ._evaluation import Evaluation
from ._graph import SMALL_BYTES, Absent, Node, Operand, Value
from ._replies import Op
from ._session import Handle, Session
from ._signature import Signature

_NO_DEADLINE = Deadline(None)


class Holder:
    """What the builder knows of an array."""

    __slots__ = ("__weakref__", "_builder", "_value")
    _builder: "Builder"
    _value: Value


class Builder:
    """What a client shares with its arrays. When the last of them goes, so does the session."""

    def __init__(self, session: Session, device: str | None) -> None:
        self.session = session
        self._device = device
        self._signatures: dict[str, Signature] = {}

    def __del__(self) -> None:
        self.session.abandon()

    def evaluation(self, device: str | None, require: object, deadline: Deadline) -> Evaluation:
        """One on the client's device, unless another is named."""
        device = self._device if device is None else device
        return Evaluation(self.session, device, require, deadline)

    def list_ops(self, name: str | None, deadline: Deadline) -> list[Op]:
        """Asks the daemon for one op, or for all."""
        request = _schema.ListOpsRequest(name=name).SerializeToString()
        reply = self.session.channel.request("ListOps", request, deadline)
        return [_replies.op_from(op) for op in _wire.parse(_schema.ListOpsReply, reply).ops]

    def learn_ops(self, deadline: Deadline) -> None:
        """Fetches the registry once, so that building an expression needs no round trip."""
        if not self._signatures:
            ops = self.list_ops(None, deadline)
            signatures = zip(ops, map(Signature, ops), strict=True)
            self._signatures = {n: each for op, each in signatures for n in (op.name, *op.aliases)}

    def value_of(self, array: Holder) -> Value:
        """The value of one of this client's arrays."""
        if array._builder is not self:
            raise invalid("the array belongs to another client; pass its .numpy()")
        return array._value

    def apply(self, op: str, inputs: Sequence[object], attrs: Mapping[str, object]) -> Value:
        """The lazy result of an op. It no longer depends on the caller's host arrays."""
        value, borrowed = self.borrow(op, inputs, attrs, _NO_DEADLINE)
        for leaf in borrowed:
            assert isinstance(leaf.state, np.ndarray)
            if leaf.nbytes <= SMALL_BYTES:
                leaf.settle(leaf.state.copy())
            else:
                device = _likely_device(value)
                leaf.settle(_transfer.put(self.session, leaf.state, None, device, _NO_DEADLINE))
        if _graph.is_overgrown(value):
            self.evaluation(None, None, _NO_DEADLINE).keep([value])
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
            node = Node(signature.head(plain), operands)
            result = signature.infer(operands, plain) if signature.is_local else None
        except Error as error:
            raise Error(f"{op}: {error}", error.code, error.reason) from error.__cause__
        dtype, shape = result or self._ask_type(op, operands, plain, deadline)
        return Value(dtype, shape, node), list(borrowed.values())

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
            if isinstance(given, Holder):
                return self.value_of(given)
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
            raise Error(f"input {index}: {error}", error.code, error.reason) from error.__cause__

    def _ask_type(
        self, op: str, operands: Sequence[Operand], attrs: Mapping[str, object], deadline: Deadline
    ) -> tuple[np.dtype[Any], tuple[int, ...]]:
        """A dry run stands in for a rule that a newer daemon has."""
        blanks = [_blank(each) for each in operands]
        request = _wire.join(_call.encode_request(op, blanks, attrs, None, None, True))
        trial = _call.decode_dry_run(self.session.channel.request("Call", request, deadline))
        return trial.dtype, trial.shape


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
