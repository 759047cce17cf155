"""The daemon's rules for a result's dtype, by the names that ListOps gives them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _dtypes
from ._error import Error, invalid

DType = np.dtype[Any]
# A tensor's dtype, or "bool", "int", "float" or "complex" for a weak scalar.
Kind = DType | str
# From the operands and the attribute `dtype` come the dtype that weak integers must fit, if they
# must fit any, and the result's.
Rule = Callable[[tuple[Kind, ...], DType | None], tuple[DType | None, DType]]

BOOL, I64, U64, F32, F64 = map(_dtypes.from_name, ("bool", "i64", "u64", "f32", "f64"))
C64, C128 = map(_dtypes.from_name, ("c64", "c128"))


def _float_for(dtype: DType) -> DType:
    if _dtypes.is_float(dtype):
        return dtype
    return F32 if dtype.itemsize <= 2 else F64


def _complex_for(dtype: DType) -> DType:
    return C128 if _float_for(dtype) in (F64, C128) else C64


def _widest(dtypes: list[DType]) -> DType:
    size = max(dtype.itemsize for dtype in dtypes)
    widest = {dtype for dtype in dtypes if dtype.itemsize == size}
    return widest.pop() if len(widest) == 1 else F32  # Neither of f16 and bf16 holds the other.


def promote(kinds: tuple[Kind, ...]) -> DType:
    """The dtype in which operands meet."""
    typed = [kind for kind in kinds if not isinstance(kind, str)]
    weak = {kind for kind in kinds if isinstance(kind, str)}
    if "complex" in weak or any(dtype.kind == "c" for dtype in typed):
        parts = tuple(map(_dtypes.part_of, typed))
        return _complex_for(promote(parts))
    floats = [dtype for dtype in typed if _dtypes.is_float(dtype)]
    signed, unsigned = ([dtype for dtype in typed if dtype.kind == kind] for kind in "iu")
    if floats:
        return _widest(floats)
    if signed and unsigned:
        sign, no_sign = _widest(signed), _widest(unsigned)
        if no_sign == U64:
            raise invalid(f"no dtype holds both u64 and {_dtypes.name_of(sign)}; cast one of them")
        dtype = np.dtype(f"i{max(sign.itemsize, 2 * no_sign.itemsize)}")
    elif signed or unsigned:
        dtype = _widest(signed or unsigned)
    else:
        dtype = BOOL if typed else I64
    if "float" in weak:
        return _float_for(dtype)
    return I64 if dtype == BOOL and "int" in weak else dtype


def not_bool(dtype: DType) -> DType:
    """Refuses the one dtype that has no arithmetic."""
    if dtype == BOOL:
        raise invalid("the result would be bool, which has no arithmetic; use an integer dtype")
    return dtype


def _promoted(kinds: tuple[Kind, ...], _named: DType | None) -> tuple[DType | None, DType]:
    dtype = promote(kinds)
    return dtype, dtype


def _arithmetic(kinds: tuple[Kind, ...], _named: DType | None) -> tuple[DType | None, DType]:
    dtype = not_bool(promote(kinds))
    return dtype, dtype


def _part(kinds: tuple[Kind, ...], _named: DType | None) -> tuple[DType | None, DType]:
    dtype = not_bool(promote(kinds))
    return dtype, _dtypes.part_of(dtype)


def _bitwise(kinds: tuple[Kind, ...], _named: DType | None) -> tuple[DType | None, DType]:
    dtype = promote(kinds)
    if _dtypes.is_float(dtype):
        raise invalid(
            f"the result would be {_dtypes.name_of(dtype)}, which has no bit operations; use an"
            " integer dtype"
        )
    return dtype, dtype


def _integer(kinds: tuple[Kind, ...], named: DType | None) -> tuple[DType | None, DType]:
    dtype = not_bool(_bitwise(kinds, named)[1])
    return dtype, dtype


def _float(kinds: tuple[Kind, ...], _named: DType | None) -> tuple[DType | None, DType]:
    # A weak integer takes the float that is computed in, so it does not widen bool to i64 first.
    only_bool = {kind for kind in kinds if not isinstance(kind, str)} == {BOOL}
    dtype = promote(kinds)
    return None, _float_for(BOOL if only_bool and dtype.kind != "c" else dtype)


def _complex(kinds: tuple[Kind, ...], named: DType | None) -> tuple[DType | None, DType]:
    return None, _complex_for(_float(kinds, named)[1])


def _compare(kinds: tuple[Kind, ...], _named: DType | None) -> tuple[DType | None, DType]:
    dtype = promote(kinds)
    return dtype if len(kinds) == 1 else None, BOOL


def _select(kinds: tuple[Kind, ...], named: DType | None) -> tuple[DType | None, DType]:
    condition = kinds[0]
    name = condition if isinstance(condition, str) else _dtypes.name_of(condition)
    if name != "bool":
        raise invalid(f"the condition must be bool, got {name}")
    return _promoted(kinds[1:], named)


def _keeping_imag(kinds: tuple[Kind, ...], named: DType) -> DType:
    if (dtype := promote(kinds)).kind == "c" and named.kind not in "cb":
        raise invalid(
            f"a cast from {_dtypes.name_of(dtype)} to {_dtypes.name_of(named)} would drop the"
            " imaginary part; take the op real first"
        )
    return named


def _cast(kinds: tuple[Kind, ...], named: DType | None) -> tuple[DType | None, DType]:
    return None, promote(kinds) if named is None else _keeping_imag(kinds, named)


def _accumulate(kinds: tuple[Kind, ...], named: DType | None) -> tuple[DType | None, DType]:
    if named is not None:
        return None, not_bool(_keeping_imag(kinds, named))
    dtype = promote(kinds)
    if not _dtypes.is_float(dtype):
        dtype = U64 if dtype.kind == "u" else I64
    return dtype, dtype


def _average(kinds: tuple[Kind, ...], named: DType | None) -> tuple[DType | None, DType]:
    if named is not None:
        return None, not_bool(_keeping_imag(kinds, named))
    dtype = promote(kinds)
    return dtype, F32 if dtype == BOOL else dtype


def _index(kinds: tuple[Kind, ...], _named: DType | None) -> tuple[DType | None, DType]:
    return promote(kinds), I64


def _truth(_kinds: tuple[Kind, ...], named: DType | None) -> tuple[DType | None, DType]:
    return None, BOOL if named is None else named


def _attention(kinds: tuple[Kind, ...], named: DType | None) -> tuple[DType | None, DType]:
    for mask in kinds[3:]:
        if not isinstance(mask, str) and mask.kind in "iu":
            raise invalid(
                f"the mask must be bool or floats, got {_dtypes.name_of(mask)}; cast it to bool if"
                " 0 hides a key"
            )
    return _float(kinds[:3], named)


def _indexed(kinds: tuple[Kind, ...], named: DType | None) -> tuple[DType | None, DType]:
    x, indices, *updates = kinds
    name = indices if isinstance(indices, str) else _dtypes.name_of(indices)
    if name[0] not in "iu":
        raise invalid(f"the indices must be integers, got {name}")
    return _promoted((x, *updates), named)


def _nonzero(_kinds: tuple[Kind, ...], _named: DType | None) -> tuple[DType | None, DType]:
    return None, I64


def _masked(kinds: tuple[Kind, ...], named: DType | None) -> tuple[DType | None, DType]:
    mask = promote(kinds[1:])
    if mask != BOOL:
        raise invalid(
            f"the mask must be bool, got {_dtypes.name_of(mask)}; compare it with 0, or use take"
            " for indices"
        )
    return _promoted(kinds[:1], named)


RULES: dict[str, Rule] = {
    "promote": _promoted,
    "arithmetic": _arithmetic,
    "bitwise": _bitwise,
    "integer": _integer,
    "float": _float,
    "part": _part,
    "complex": _complex,
    "compare": _compare,
    "select": _select,
    "cast": _cast,
    "accumulate": _accumulate,
    "average": _average,
    "index": _index,
    "truth": _truth,
    "nonzero": _nonzero,
    "masked": _masked,
    "attention": _attention,
    "indexed": _indexed,
}


@functools.lru_cache(maxsize=4096)
def apply(
    rule: str, names: tuple[str, ...], named: str | None
) -> tuple[DType, tuple[int, int, str] | None]:
    """The result's dtype, and the least, greatest and dtype of the weak integers that may join.

    It takes the names of dtypes, with "weak " before the kind of a scalar. Dtypes would be poor
    keys, since they equal strings and None.
    """
    kinds = tuple(
        name.removeprefix("weak ") if name.startswith("weak ") else _dtypes.from_name(name)
        for name in names
    )
    try:
        bound, result = RULES[rule](kinds, None if named is None else _dtypes.from_name(named))
    except Error as error:
        raise invalid(error.message, TypeError) from None
    if bound is None or bound.kind not in "iu":
        return result, None
    return result, (int(np.iinfo(bound).min), int(np.iinfo(bound).max), _dtypes.name_of(bound))
