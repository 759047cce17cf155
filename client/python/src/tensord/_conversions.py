"""An array as Python's numbers, as text, and as NumPy's or DLPack's arrays on the host."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._deadline import NO_DEADLINE
from ._error import Error, invalid
from ._graph import Making, Node, Value
from ._views import is_scalar

if TYPE_CHECKING:
    from ._array import Array

_TINY_BYTES = 16 * 1024
_HOST = (1, 0)  # DLPack's kDLCPU, and its only device.


def to_numpy(
    x: "Array", /, dtype: DTypeLike | None = None, copy: bool | None = None
) -> NDArray[Any]:
    """Reads the array for ``np.asarray``."""
    if copy is False:
        raise invalid("an array on the daemon cannot be read without a copy")
    return np.asarray(x.numpy(), dtype)


def to_dlpack(
    x: "Array",
    /,
    *,
    stream: None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """Reads the array, and gives that copy as a DLPack capsule."""
    if copy is False:
        raise invalid("an array on the daemon cannot be exported without a copy", BufferError)
    if dl_device is not None and tuple(dl_device) != _HOST:
        raise invalid(f"an array is exported only to the host, not to {dl_device}", BufferError)
    host: Any = x.numpy()
    if max_version is None or np.lib.NumpyVersion(np.__version__) < "2.1.0":
        return host.__dlpack__(stream=stream)
    return host.__dlpack__(stream=stream, max_version=max_version)


def dlpack_device(x: "Array", /) -> tuple[int, int]:
    """The host, which is where an export arrives."""
    return _HOST


def tolist(x: "Array", /) -> Any:
    """Reads the array as nested lists of Python numbers."""
    return x.numpy().tolist()


def _only(x: "Array", refusal: type[Exception]) -> Any:
    if x.size != 1:
        raise invalid(f"an array of shape {x.shape} is not one number; reduce it first", refusal)
    source = _tiny_source(x._value)
    if source is None:
        return x.numpy().item()
    evaluation = x._builder.evaluation(None, None, NO_DEADLINE)
    return evaluation.read([x._value, source])[0].item()


def _tiny_source(element: Value) -> Value | None:
    """The lazy array that an element was picked from, if it may as well come along.

    Its other elements then cost no round trip, in a loop such as ``float(x[i])``.
    """
    value = element
    while isinstance(node := value.state, Node):
        if value is not element and value.is_owned():
            return value if value.nbytes <= _TINY_BYTES else None
        if node.recipe.making is not Making.VIEW or not isinstance(node.inputs[0], Value):
            break
        value = node.inputs[0]
    return None


def item(x: "Array", /) -> Any:
    """Reads the only element as a Python number."""
    return _only(x, ValueError)


def to_bool(x: "Array", /) -> bool:
    """Reads whether the only element is not zero."""
    return bool(_only(x, ValueError))


def to_int(x: "Array", /) -> int:
    """Reads the only element, toward zero."""
    return int(_only(x, TypeError))


def to_float(x: "Array", /) -> float:
    """Reads the only element."""
    return float(_only(x, TypeError))


def to_complex(x: "Array", /) -> complex:
    """Reads the only element."""
    return complex(_only(x, TypeError))


def to_index(x: "Array", /) -> int:
    """Reads an integer of rank 0."""
    if x.shape or x.dtype.kind not in "iu":
        raise invalid("only an integer array of rank 0 is an index", TypeError)
    return int(x)


def to_hash(x: "Array", /) -> int:
    """Reads one that stands for a scalar of NumPy's, so that it can be a key as those can."""
    if not is_scalar(x):
        raise invalid("unhashable type: 'tensord.Array'; use its .item() or .tolist()", TypeError)
    return hash(x.item())


def to_rounded(x: "Array", ndigits: int | None = None, /) -> Any:
    """Reads the only element, for Python's ``round``."""
    return round(_only(x, TypeError), ndigits)


def to_format(x: "Array", spec: str, /) -> str:
    """With a specification, it formats the only element."""
    return format(_only(x, TypeError), spec) if spec else str(x)


def to_str(x: "Array", /) -> str:
    """Reads and prints the elements as NumPy does."""
    return _text(x) if x.ndim else str(x.numpy())


def to_repr(x: "Array", /) -> str:
    """Reads and prints the elements as NumPy does. If that fails, it says why."""
    try:
        text = _text(x, separator=", ", prefix="Array(", suffix=",")
    except Error as error:
        return f"<tensord.Array {x.dtype} {x.shape} that cannot be read: {error}>"
    extras = [f"shape={x.shape}"] if _is_long(x) or (not x.size and x.ndim > 1) else []
    extras.append(f"dtype={x.dtype}")
    if x.device != "auto":
        extras.append(f"device={x.device!r}")
    head, tail = f"Array({text},", f" {', '.join(extras)})"
    fits = len(head.rpartition("\n")[2] + tail) <= np.get_printoptions()["linewidth"]
    return head + tail if fits else f"{head}\n     {tail}"


def _is_long(x: "Array") -> bool:
    return x.size > np.get_printoptions()["threshold"]


def _text(x: "Array", **options: Any) -> str:
    """Of a long array it fetches the corners, and between them one element that NumPy skips."""
    if not _is_long(x):
        return np.array2string(x.numpy(), **options)
    edge = np.get_printoptions()["edgeitems"]
    ends = [*range(edge + 1), *range(-edge, 0)]
    long = [axis for axis, extent in enumerate(x.shape) if extent > len(ends)]
    corners = functools.reduce(lambda part, axis: part.take(ends, axis), long, x)
    return np.array2string(corners.numpy(), threshold=0, **options)
