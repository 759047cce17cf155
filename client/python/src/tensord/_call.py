"""Builds the request of a Call, and reads its reply."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from . import _arguments, _schema, _wire
from ._error import Error, invalid
from ._replies import DryRun

# No list of axes is longer than NumPy's highest rank.
_MAX_AXES = 64


def encode_request(
    op: str,
    inputs: Sequence[object],
    attrs: Mapping[str, object],
    device: str | None,
    require: str | Iterable[str] | None,
    dry_run: bool,
) -> list[_wire.Encoded]:
    """The parts of a CallRequest. An error names the op and the argument at fault."""
    request = _schema.CallRequest(dry_run=bool(dry_run))
    inputs_field = _schema.CallRequest.INPUTS_FIELD_NUMBER
    parts = []
    argument = ""
    try:
        request.op = _arguments.text(op, "the op's name")
        if device is not None:
            request.device = _arguments.text(device, "device")
        request.require.extend(_arguments.contracts(require))
        for name, value in attrs.items():
            if value is not None:
                argument = f"attribute {name}: "
                _arguments.set_attribute(request.attrs[name], value)
        for index, value in enumerate(inputs):
            argument = f"input {index}: "
            parts.append(_encode_operand(value, index, dry_run).as_field(inputs_field))
    except (Error, UnicodeError) as error:
        raise invalid(f"{op}: {argument}{error}") from error.__cause__
    return [_wire.Encoded(request.SerializeToString()), *parts]


def _encode_operand(value: object, index: int, dry_run: bool) -> _wire.Encoded:
    if _arguments.is_weak(value):
        operand = _schema.Operand()
        _arguments.set_number(operand.scalar, value)
        return _wire.Encoded(operand.SerializeToString())
    array = _arguments.as_array(value)
    tensor = _wire.encode_tensor(array, not dry_run or (index > 0 and _may_be_axes(array)))
    return tensor.as_field(_schema.Operand.TENSOR_FIELD_NUMBER)


def _may_be_axes(array: NDArray[Any]) -> bool:
    """Axes given as an input fix the result's shape, so even a dry run needs their values."""
    return array.dtype.kind in "iu" and array.ndim <= 1 and array.size <= _MAX_AXES


def decode_results(reply: bytes) -> list[NDArray[Any]]:
    """The outputs of a CallReply."""
    _, outputs = split_reply(reply)
    return [_wire.decode_array(output) for output in outputs]


def decode_dry_run(reply: bytes) -> DryRun:
    """The CallReply of a dry run."""
    rest, outputs = split_reply(reply)
    tensors = [_wire.decode_tensor(output) for output in outputs]
    return DryRun(
        dtypes=tuple(dtype for dtype, _, _ in tensors),
        shapes=tuple(shape for _, shape, _ in tensors),
        device=rest.device,
        plan=rest.plan,
        peak_bytes=rest.peak_bytes,
        unknown_axes=tuple(
            tuple(_wire.parse(_schema.Tensor, bytes(output)).unknown_axes) for output in outputs
        ),
    )


def split_reply(reply: bytes) -> tuple[Any, list[memoryview]]:
    """A CallReply without its outputs, and those, still encoded."""
    outputs_field = _schema.CallReply.OUTPUTS_FIELD_NUMBER
    return _wire.parse_without(_schema.CallReply, memoryview(reply), outputs_field)
