"""The dtypes, which are NumPy's, and the functions of them."""

import builtins
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _dtypes, _type_rules
from .._array import Array
from .._error import invalid
from . import _context

__all__ = [
    "astype", "bfloat16", "bool", "can_cast", "complex64", "complex128", "finfo", "float16",
    "float32", "float64", "iinfo", "int8", "int16", "int32", "int64", "isdtype", "result_type",
    "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip

DType = np.dtype[Any]
Kind = DType | type[np.generic] | str

# As in NumPy, these make scalars too, and compare equal to an array's dtype.
bool = np.bool_
int8, int16, int32, int64 = _SIGNED = np.int8, np.int16, np.int32, np.int64
uint8, uint16, uint32, uint64 = _UNSIGNED = np.uint8, np.uint16, np.uint32, np.uint64
float16, float32, float64, bfloat16 = np.float16, np.float32, np.float64, ml_dtypes.bfloat16
complex64, complex128 = np.complex64, np.complex128

STANDARD: tuple[DType, ...] = tuple(
    map(np.dtype, (bool, *_SIGNED, *_UNSIGNED, float32, float64, complex64, complex128))
)

# NumPy's codes for each kind, to which bf16 is a "V".
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "fV",
    "complex floating": "c",
    "numeric": "iufVc",
}


@dataclass(frozen=True)
class FloatInfo:
    """The limits of a float dtype."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's name for smallest_normal."""
        return self.smallest_normal


@dataclass(frozen=True)
class IntegerInfo:
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(x: Any) -> DType:
    """That of an array, or the one that x names."""
    if isinstance(x, Array):
        return x.dtype
    is_name = isinstance(x, (np.dtype, type, str))
    return _dtypes.parse_as_numpy(x if is_name else _context.described(x).dtype)


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: builtins.bool = True, device: str | None = None
) -> Array:
    """x in a dtype. With ``copy=False`` it is x itself, if nothing is to change."""
    result = _context.array(x).astype(dtype, copy=copy)
    return result if device is None else result.to_device(device)


def can_cast(from_: DTypeLike | Array, to: DTypeLike, /) -> builtins.bool:
    """Whether a cast is safe, as NumPy judges it."""
    return np.can_cast(_dtype_of(from_), _dtype_of(to))


def finfo(type: DTypeLike | Array, /) -> FloatInfo:
    """The limits of a float dtype, or of a complex one's parts."""
    dtype = _dtype_of(type)
    if dtype.kind in "biu":
        raise invalid(f"finfo: {dtype} is not a float dtype")
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    eps, high, low, tiny = map(float, (info.eps, info.max, info.min, info.smallest_normal))
    return FloatInfo(info.bits, eps, high, low, tiny, np.dtype(info.dtype))


def iinfo(type: DTypeLike | Array, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = _dtype_of(type)
    if dtype.kind not in "iu":
        raise invalid(f"iinfo: {dtype} is not an integer dtype")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def isdtype(dtype: DTypeLike, kind: Kind | tuple[Kind, ...]) -> builtins.bool:
    """Whether a dtype is another, is of a kind such as "real floating", or is any of a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    given = np.dtype(dtype)
    if not isinstance(kind, str):
        return given == kind
    if kind not in _KINDS:
        raise invalid(f"isdtype: unknown kind {kind!r}; the kinds are {', '.join(_KINDS)}")
    return given.kind in _KINDS[kind] and (given.kind != "V" or given == bfloat16)


def result_type(*arrays_and_dtypes: ArrayLike | DTypeLike) -> DType:
    """The dtype in which arrays, dtypes and Python numbers meet."""
    if not arrays_and_dtypes:
        raise invalid("result_type: needs an array or a dtype")
    kinds = [_weak_kind(each) or _dtype_of(each) for each in arrays_and_dtypes]
    if all(isinstance(kind, str) and kind == "bool" for kind in kinds):
        return np.dtype(bool)
    return _type_rules.promote(tuple(kinds))


def _weak_kind(x: object) -> str | None:
    if isinstance(x, np.generic):
        return None
    return next(
        (k.__name__ for k in (builtins.bool, int, float, complex) if isinstance(x, k)), None
    )
