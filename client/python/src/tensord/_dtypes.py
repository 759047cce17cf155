"""NumPy's dtypes and their names in the protocol."""

import contextlib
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
    "c64": np.dtype(np.complex64),
    "c128": np.dtype(np.complex128),
}
_NAMES = {dtype: name for name, dtype in _BY_NAME.items()}
_BY_ANY_NAME = {
    **_BY_NAME,
    **{dtype.name: dtype for dtype in _NAMES},
    **{f"fp{8 * dtype.itemsize}": dtype for dtype in _NAMES if dtype.kind == "f"},
}
_DATATYPES = {
    name: name.replace("f", "fp") if name[0] == "f" else dtype.name.replace("bfloat", "bf")
    for name, dtype in _BY_NAME.items()
}
_BY_DATATYPE = {datatype.upper(): _BY_NAME[name] for name, datatype in _DATATYPES.items()}


def datatype_of(dtype: np.dtype[Any]) -> str:
    """The inference protocol's name for a dtype, such as "FP32"."""
    if dtype.kind == "c":
        raise invalid(f"dtype {dtype} is not supported, since models take no complex numbers")
    return _DATATYPES[name_of(dtype)].upper()


def from_datatype(datatype: str) -> np.dtype[Any]:
    """The dtype that the inference protocol names. Its BYTES are objects to NumPy."""
    return _BY_DATATYPE.get(datatype, np.dtype(object))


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


def parse_as_numpy(value: Any) -> np.dtype[Any]:
    """The same for one of NumPy's methods, whose codes count bytes: "f4" has 32 bits."""
    if not isinstance(value, str):
        return parse(value)
    if value in ("i8", "u8"):
        raise invalid(
            f"dtype {value!r} is {np.dtype(value)} to NumPy and {_BY_NAME[value]} to tensord;"
            " write one of those names"
        )
    if value.lower() not in _BY_ANY_NAME:
        with contextlib.suppress(TypeError, ValueError, SyntaxError):
            value = np.dtype(value)
    return parse(value)


def is_same_kind(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    """Whether NumPy's "same_kind" rule allows a cast. It would not count bf16 as a float."""
    if source.kind == "c":
        return target.kind == "c"
    return is_float(target) or (not is_float(source) and np.can_cast(source, target, "same_kind"))


def is_float(dtype: np.dtype[Any]) -> bool:
    """Whether it is a real or complex float. NumPy does not count bf16 among those."""
    return dtype.kind not in "biu"


def part_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype of a complex number's parts. A real number is its own only part."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
