"""The daemon's rules for the ops that read no tensor, which depend on the numbers themselves."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _dtypes
from ._error import invalid
from ._replies import Op
from ._shape_rules import Shape, show

# The inputs by name, and the attributes.
Numbers = Mapping[str, int | float]
Attrs = Mapping[str, Any]

_FLOATS = ("f16", "bf16", "f32", "f64")


def _integer(numbers: Numbers, name: str) -> int:
    number = numbers[name]
    if isinstance(number, (bool, float)):
        raise invalid(f"input {name} must be an integer, got {number}")
    return number


def _check_fit(number: int, dtype: str) -> None:
    info = None if dtype == "bool" else np.iinfo(_dtypes.from_name(dtype))
    if not (info.min <= number <= info.max if info else number in (0, 1)):
        raise invalid(f"{number} is out of range for {dtype}")


def _progression(numbers: Numbers, attrs: Attrs) -> str:
    whole = not any(isinstance(each, float) for each in numbers.values())
    dtype: str = attrs.get("dtype", "i64" if whole else "f64")
    if dtype[0] in "iu":
        _integer(numbers, "step")
        _check_fit(_integer(numbers, "start"), dtype)
        return dtype
    if dtype not in _FLOATS:
        raise invalid(f"attribute dtype must be an integer or a float dtype, got {dtype}")
    for name, number in numbers.items():
        if isinstance(number, bool):
            raise invalid(f"input {name} must be an integer or a float, got {number}")
    return dtype


def _check_seed_and_stream(numbers: Numbers) -> None:
    for name in ("seed", "stream"):
        if _integer(numbers, name) < 0:
            raise invalid(f"input {name} must be from 0 to 2^64 - 1, got {numbers[name]}")


def _random_float(numbers: Numbers, attrs: Attrs) -> str:
    _check_seed_and_stream(numbers)
    dtype: str = attrs.get("dtype", "f64")
    if dtype not in _FLOATS:
        raise invalid(f"attribute dtype must be a float dtype, got {dtype}")
    return dtype


def _random_integer(numbers: Numbers, attrs: Attrs) -> str:
    _check_seed_and_stream(numbers)
    dtype: str = attrs.get("dtype", "i64")
    if dtype[0] not in "iu" and dtype != "bool":
        raise invalid(f"attribute dtype must be an integer dtype or bool, got {dtype}")
    low, high = _integer(numbers, "low"), _integer(numbers, "high")
    last = high if attrs.get("endpoint") else high - 1
    if last < low:
        raise invalid(f"there is no integer from {low} up to {high}")
    _check_fit(low, dtype)
    _check_fit(last, dtype)
    return dtype


def _count(attrs: Attrs) -> Shape:
    if attrs["count"] < 0:
        raise invalid(f"attribute count must not be negative, got {attrs['count']}")
    return (int(attrs["count"]),)


def _shape(attrs: Attrs) -> Shape:
    if min(attrs["shape"], default=0) < 0:
        raise invalid(f"shape {show(attrs['shape'])} has a negative extent")
    return tuple(attrs["shape"])


TYPE_RULES: dict[str, Callable[[Numbers, Attrs], str]] = {
    "progression": _progression,
    "random_float": _random_float,
    "random_integer": _random_integer,
}
SHAPE_RULES: dict[str, Callable[[Attrs], Shape]] = {"count": _count, "shape": _shape}


def infer(
    op: Op, operands: Sequence[object], attrs: Attrs
) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The result's dtype and shape."""
    numbers = {}
    for spec, operand in zip(op.inputs, operands, strict=True):
        if not isinstance(operand, (int, float)):
            raise invalid(f"input {spec.name} must be an untyped number, got a tensor")
        numbers[spec.name] = operand
    dtype = _dtypes.from_name(TYPE_RULES[op.type_rule](numbers, attrs))
    return dtype, SHAPE_RULES[op.shape_rule](attrs)
