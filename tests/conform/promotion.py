"""The promotion table. An operand is an array, or a Python number for a weak scalar."""

import functools

import numpy as np

from conform import dtypes
from conform.dtypes import BF16, BOOL, F16, F32, F64, I64, U64, is_float


class Refused(Exception):
    """The request breaks a rule, so the daemon must answer INVALID_ARGUMENT."""


def is_weak(operand):
    return type(operand) in (bool, int, float)


def promote_pair(a, b):
    if a == b or b == BOOL:
        return a
    if a == BOOL:
        return b
    if is_float(a) != is_float(b):
        return a if is_float(a) else b
    if {a, b} == {F16, BF16}:
        return F32
    if is_float(a) or a.kind == b.kind:
        return max(a, b, key=lambda dtype: dtype.itemsize)
    if U64 in (a, b):
        raise Refused("u64 with a signed type")
    return np.promote_types(a, b)


def promote(operands, needs_float=False):
    """The dtype that an op on these operands computes in."""
    typed = [operand.dtype for operand in operands if not is_weak(operand)]
    weak = {type(operand) for operand in operands if is_weak(operand)}
    dtype = functools.reduce(promote_pair, typed) if typed else I64
    if not is_float(dtype) and (needs_float or float in weak):
        return F32 if dtype.itemsize <= 2 else F64
    return I64 if dtype == BOOL and int in weak else dtype


def typed_alone(number):
    """A weak scalar in the widest dtype of its kind."""
    if type(number) is float:
        return np.array(number, F64)
    return np.array(number, I64 if number < 2**63 else U64)


def convert(operand, dtype):
    """The operand as the op sees it: in the working precision of the promoted dtype."""
    if not is_weak(operand):
        return dtypes.cast(operand, dtype).astype(dtypes.working(dtype))
    if dtype in dtypes.INTEGERS and not np.iinfo(dtype).min <= operand <= np.iinfo(dtype).max:
        raise Refused(f"{operand} is out of range")
    return dtypes.cast(typed_alone(operand), dtypes.working(dtype))
