"""Turns the values that people pass into operands and attributes."""

import operator
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dtypes
from ._error import Error, invalid


def is_weak(value: object) -> bool:
    """Whether value is a Python number. np.float64 derives from float, and yet is typed."""
    return isinstance(value, (int, float, complex)) and not isinstance(value, np.generic)


def text(value: object, what: str) -> str:
    """Checks that protobuf can take value as a string."""
    if not isinstance(value, str):
        raise invalid(f"{what}: expected a string, got {type(value).__name__}")
    try:
        value.encode()
    except UnicodeError as error:
        raise invalid(f"{what}: {error}") from None
    return value


def contracts(require: object) -> list[str]:
    """The names in a ``require`` argument."""
    return [] if require is None else names(require, "require")


def names(value: object, what: str) -> list[str]:
    """One string, or several."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [text(value, what)]
    return [text(each, what) for each in value]


def integer(value: Any, what: str) -> int:
    """The Python int of whatever may be an index."""
    try:
        return operator.index(value)
    except TypeError:
        raise invalid(f"{what} must be an integer, got {type(value).__name__}", TypeError) from None


def integers(value: object, what: str) -> list[int]:
    """One integer, or several."""
    value = as_python(value)
    several = value if isinstance(value, (list, tuple, range)) else [value]
    return [integer(each, what) for each in several]


def check_number(value: object) -> None:
    """Refuses what no Scalar holds."""
    if not isinstance(value, (int, float, complex)):
        raise invalid(f"expected a number, got {type(value).__name__}")
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        # Python refuses to print a very long integer.
        shown = value if value.bit_length() <= 128 else f"an integer of {value.bit_length()} bits"
        raise invalid(f"{shown} does not fit in 64 bits; pass a float if it may be rounded")


def set_number(message: Any, value: Any) -> None:
    """Stores a Python number in a Scalar or an Attribute, which name real fields alike."""
    check_number(value)
    if isinstance(value, bool):
        message.bool_value = value
    elif isinstance(value, float):
        message.float_value = value
    elif isinstance(value, complex):
        message.complex_value.real, message.complex_value.imag = value.real, value.imag
    elif value < 2**63:
        message.int_value = value
    else:
        message.uint_value = value


def as_array(value: object, dtype: np.dtype[Any] | None = None) -> NDArray[Any]:
    """Views value as an array, without a copy if it already has a buffer of that dtype."""
    if type(value) is np.ndarray and dtype is None:
        return value
    try:
        array = np.asanyarray(_from_torch(value), dtype)
    except (OverflowError, RuntimeError, TypeError, ValueError) as error:
        if isinstance(error, Error):
            raise
        kind = next((k for k in (OverflowError, TypeError) if isinstance(error, k)), ValueError)
        message = f"cannot make an array of this {type(value).__name__}: {error}"
        raise invalid(message, kind) from error
    if _is_masked(array) or (isinstance(value, (list, tuple)) and _holds_masked(value, array.ndim)):
        raise invalid("a masked array would lose its mask; pass its .filled(value)")
    return np.asarray(array)


def _from_torch(value: Any) -> object:
    """NumPy refuses a tensor that needs gradients, or is bf16. Who has one has imported torch."""
    torch: Any = sys.modules.get("torch")
    if not hasattr(torch, "Tensor") or not isinstance(value, torch.Tensor):
        return value
    if value.device.type != "cpu":
        raise TypeError(f"it is on the device {value.device}; pass its .cpu()")
    tensor = value.detach().resolve_conj().resolve_neg()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(_dtypes.from_name("bf16"))
    return tensor.numpy()


def _is_masked(value: object) -> bool:
    # Plain arrays are ruled out first, because the first use of np.ma imports it.
    is_subclass = isinstance(value, np.ndarray) and type(value) is not np.ndarray
    return is_subclass and isinstance(value, np.ma.MaskedArray)


def _holds_masked(rows: list[Any] | tuple[Any, ...], rank: int) -> bool:
    """Looks at the rows of nested lists, whose masks NumPy drops, and not at each element."""
    return rank > 1 and any(
        _holds_masked(row, rank - 1) if isinstance(row, (list, tuple)) else _is_masked(row)
        for row in rows
    )


def set_attribute(message: Any, value: object) -> None:
    """Stores a number, a string, a dtype or a flat sequence of numbers in an Attribute."""
    if isinstance(value, str):
        message.string_value = value
        return
    if isinstance(value, (np.dtype, type)):
        message.string_value = _dtypes.name_of(_dtypes.parse(value))
        return

    value = as_python(value)
    if isinstance(value, complex):
        raise invalid(f"it must be real, got {value}")
    if isinstance(value, (list, tuple, range)):
        message.list_value.SetInParent()
        for item in value:
            set_number(message.list_value.items.add(), as_python(item))
    elif isinstance(value, (int, float)):
        set_number(message, value)
    else:
        raise invalid(
            f"expected a number, a string, a dtype or a list of numbers, got {type(value).__name__}"
        )


def as_python(value: object) -> object:
    """The Python number or list that a NumPy scalar or an array holds."""
    if not hasattr(value, "__array__"):
        return value
    array = as_array(value)
    _dtypes.name_of(array.dtype)  # A date would otherwise pass as an integer.
    return array.astype(array.dtype.newbyteorder("="), copy=False).tolist()
