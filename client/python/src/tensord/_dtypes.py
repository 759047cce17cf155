"""NumPy's dtypes and their names in the protocol."""

from typing import Any

import ml_dtypes
import numpy as np

from ._error import Error, invalid

_BY_NAME: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(np.bool_),
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
}
_NAMES = {dtype: name for name, dtype in _BY_NAME.items()}
_BY_ANY_NAME = {
    **_BY_NAME,
    **{dtype.name: dtype for dtype in _NAMES},
    **{f"fp{8 * dtype.itemsize}": dtype for dtype in _NAMES if dtype.kind == "f"},
}


def name_of(dtype: np.dtype[Any]) -> str:
    """The protocol's name for a dtype of either byte order."""
    name = _NAMES.get(dtype if dtype.isnative else dtype.newbyteorder())
    if name is not None:
        return name
    if dtype.kind == "O":
        what = "dtype object (None, integers beyond 64 bits or other Python objects)"
    elif dtype.kind in "SUT":
        what = f"text (dtype {dtype})"
    else:
        what = f"dtype {dtype}"
    raise invalid(f"{what} is not supported; the dtypes are {', '.join(_BY_NAME)}")


def from_name(name: str) -> np.dtype[Any]:
    """The dtype that a reply names."""
    if name not in _BY_NAME:
        raise Error(f"the result has dtype {name!r}, which needs a newer client", "UNIMPLEMENTED")
    return _BY_NAME[name]


def parse(value: Any) -> np.dtype[Any]:
    """The dtype that a person means. The protocol's names come first: "i8" has 8 bits."""
    if isinstance(value, str):
        if value.lower() not in _BY_ANY_NAME:
            raise invalid(f"unknown dtype {value!r}; the dtypes are {', '.join(_BY_NAME)}")
        return _BY_ANY_NAME[value.lower()]
    if not isinstance(value, (np.dtype, type)):
        raise invalid(f"{value!r} is not a dtype")
    try:
        return _BY_NAME[name_of(np.dtype(value))]
    except TypeError as error:
        raise invalid(f"{value} is not a dtype") from error


def is_float(dtype: np.dtype[Any]) -> bool:
    """NumPy does not count bf16 among its floats."""
    return dtype.kind not in "biu"
