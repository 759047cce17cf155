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
