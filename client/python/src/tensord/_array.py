"""Lazy arrays, with NumPy's operators and methods."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _arguments, _dtypes, _indexing, _transfer
from ._builder import Builder, Holder
from ._deadline import Deadline
from ._error import invalid
from ._graph import Node, Value
from ._replies import DryRun
from ._session import Handle

Axes = int | Sequence[int] | None

_PRINTED_BYTES = 1 << 20

# The ops of NumPy's functions, which its own operators call too.
_UFUNCS = {
    **{name: name for name in ("add", "remainder", "negative", "maximum", "minimum")},
    **{name: name for name in ("exp", "log", "sqrt", "tanh", "equal", "not_equal")},
    **{name: name for name in ("less", "less_equal", "greater", "greater_equal")},
    **{name: name for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "matmul")},
    **{name: f"bitwise_{name}" for name in ("invert", "left_shift", "right_shift")},
    "subtract": "sub",
    "multiply": "mul",
    "divide": "true_div",
    "floor_divide": "floor_div",
    "power": "pow",
    "absolute": "abs",
}
# What NumPy's operators mean when every operand is bool.
_ON_BOOL = {"add": "maximum", "mul": "minimum"}


def _is_bool(value: object) -> bool:
    if isinstance(value, (int, float)):
        return isinstance(value, bool)
    dtype = value.dtype if isinstance(value, Array) else _arguments.as_array(value).dtype
    return dtype.kind == "b"


def _is_operand(value: object) -> bool:
    return isinstance(value, (Array, int, float, complex, list, tuple)) or hasattr(
        value, "__array__"
    )


def _binary(op: str, reflected: bool = False) -> Callable[["Array", object], "Array"]:
    def method(self: "Array", other: object) -> "Array":
        if not _is_operand(other):
            return NotImplemented  # type: ignore[no-any-return]
        return self._operate(op, (other, self) if reflected else (self, other))

    return method


def _in_place(op: str) -> Callable[["Array", object], "Array"]:
    """``x += y`` makes a new array, which has the dtype and the shape of x, as in NumPy."""
    plain = _binary(op)

    def method(self: "Array", other: object) -> "Array":
        result = plain(self, other)
        if result is NotImplemented or not self.shape:  # Rank 0 stands for NumPy's scalars too.
            return result
        if result.shape != self.shape or not _dtypes.is_same_kind(result.dtype, self.dtype):
            raise invalid(
                f"{op}: an in-place operator cannot turn {self.dtype} {self.shape} into"
                f" {result.dtype} {result.shape}; use the plain operator"
            )
        return result.astype(self.dtype)

    return method


def _no_out(out: object) -> None:
    """NumPy's functions pass ``out=None`` on to the methods of the same name."""
    if out is not None:
        raise invalid("out is not supported: arrays on the daemon do not change")


class Array(Holder):
    """An immutable array on the daemon, or an expression that would make one.

    `Client.put`, `Client.ref` and `Client.op` make them. Operators and methods mean what NumPy's
    do, and compute nothing until an array is read or kept. The daemon's memory is freed when the
    array, and every expression that still needs it, has been collected.
    """

    __slots__ = ()
    __module__ = "tensord"

    def __init__(self, builder: Builder, value: Value) -> None:
        self._builder = builder
        self._value = value
        value.owner = weakref.ref(self)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self._value.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
        return self._value.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._value.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._value.size

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take, or would."""
        return self._value.nbytes

    @property
    def device(self) -> str | None:
        """The device on which it is resident, or None while it is not."""
        state = self._value.state
        return state.device if isinstance(state, Handle) else None

    def numpy(
        self,
        *,
        device: str | None = None,
        require: str | Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> NDArray[Any]:
        """Gives the elements as a new array, computing them if need be. See `Client.get`."""
        return self._builder.evaluation(device, require, Deadline(timeout)).read([self._value])[0]

    def keep(
        self,
        *,
        device: str | None = None,
        require: str | Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> "Array":
        """Computes the array, leaves it resident and returns it. See `Client.keep`."""
        self._builder.evaluation(device, require, Deadline(timeout)).keep([self._value])
        return self

    def plan(
        self,
        *,
        device: str | None = None,
        require: str | Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> DryRun:
        """Says how the array would be computed. See `Client.plan`."""
        return self._builder.evaluation(device, require, Deadline(timeout)).plan([self._value])

    def to_device(self, device: str, /, *, timeout: float | None = None) -> "Array":
        """Gives an equal array that is resident on a device. `Client.move` moves this one."""
        return self._copy(None, _arguments.text(device, "device"), Deadline(timeout))

    def _copy(self, name: _transfer.Name | None, device: str | None, deadline: Deadline) -> "Array":
        handle = self._resident(deadline)
        handle, _ = _transfer.copy(self._builder.session, handle, name, device, deadline)
        return Array(self._builder, Value(self.dtype, self.shape, handle))

    def _resident(self, deadline: Deadline) -> Handle:
        while not isinstance(state := self._value.state, Handle):
            self._builder.evaluation(None, None, deadline).keep([self._value])
        return state

    def _op(self, op: str, **attrs: object) -> "Array":
        return Array(self._builder, self._builder.apply(op, (self,), attrs))

    def _operate(self, op: str, inputs: tuple[object, ...]) -> "Array":
        if self._value.dtype_name == "bool" and all(map(_is_bool, inputs)):
            if op == "abs":
                return self
            if op == "matmul":
                counted = [self._builder.apply("cast", (x,), {"dtype": "f32"}) for x in inputs]
                return self._combine(op, [Array(self._builder, each) for each in counted]) > 0
            op = _ON_BOOL.get(op, op)
        return self._combine(op, inputs)

    def _combine(self, op: str, inputs: Sequence[object]) -> "Array":
        return Array(self._builder, self._builder.apply(op, inputs, {}))

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("true_div"), _binary("true_div", True)
    __floordiv__, __rfloordiv__ = _binary("floor_div"), _binary("floor_div", True)
    __mod__, __rmod__ = _binary("remainder"), _binary("remainder", True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", True)
    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("sub"), _in_place("mul")
    __itruediv__, __ifloordiv__ = _in_place("true_div"), _in_place("floor_div")
    __imod__, __ipow__ = _in_place("remainder"), _in_place("pow")
    __and__ = __rand__ = _binary("bitwise_and")
    __or__ = __ror__ = _binary("bitwise_or")
    __xor__ = __rxor__ = _binary("bitwise_xor")
    __iand__, __ior__ = _in_place("bitwise_and"), _in_place("bitwise_or")
    __ixor__ = _in_place("bitwise_xor")
    __lshift__, __rlshift__ = _binary("bitwise_left_shift"), _binary("bitwise_left_shift", True)
    __rshift__, __rrshift__ = _binary("bitwise_right_shift"), _binary("bitwise_right_shift", True)
    __ilshift__, __irshift__ = _in_place("bitwise_left_shift"), _in_place("bitwise_right_shift")
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", True)
    __imatmul__ = _in_place("matmul")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__ = _binary("equal")  # type: ignore[assignment]
    __ne__ = _binary("not_equal")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]

    def __divmod__(self, other: object) -> tuple["Array", "Array"]:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> tuple["Array", "Array"]:
        return other // self, other % self

    def __neg__(self) -> "Array":
        return self._op("negative")

    def __pos__(self) -> "Array":
        return self

    def __abs__(self) -> "Array":
        return self._operate("abs", (self,))

    def __invert__(self) -> "Array":
        return self._op("bitwise_invert")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """A plain call of a function that is also an op stays lazy. Any other reads the arrays."""
        if method == "__call__" and not options and ufunc.__name__ in _UFUNCS:
            return self._operate(_UFUNCS[ufunc.__name__], inputs)
        written = inputs[:1] if method == "at" else options.get("out", ())
        _no_out(next((each for each in written if isinstance(each, Array)), None))
        if isinstance(options.get("where"), Array):
            options["where"] = options["where"].numpy()
        return getattr(ufunc, method)(
            *(each.numpy() if isinstance(each, Array) else each for each in inputs), **options
        )

    def sum(
        self, axis: Axes = None, dtype: Any = None, out: None = None, keepdims: bool = False
    ) -> "Array":
        """The sum along some axes, or all."""
        return self._reduce("sum", axis, out, keepdims, dtype)

    def prod(
        self, axis: Axes = None, dtype: Any = None, out: None = None, keepdims: bool = False
    ) -> "Array":
        """The product along some axes, or all."""
        return self._reduce("prod", axis, out, keepdims, dtype)

    def mean(
        self, axis: Axes = None, dtype: Any = None, out: None = None, keepdims: bool = False
    ) -> "Array":
        """The mean along some axes, or all. That of integers or bool is f64."""
        if dtype is None and not _dtypes.is_float(self.dtype):
            dtype = np.float64
        if dtype is not None and not _dtypes.is_float(_dtypes.parse_as_numpy(dtype)):
            # NumPy truncates the quotient, where the op would round it down.
            total = self.sum(axis, dtype, out, keepdims)
            return (total.astype(np.float64) / (self.size // (total.size or 1))).astype(dtype)
        return self._reduce("mean", axis, out, keepdims, dtype)

    def max(self, axis: Axes = None, out: None = None, keepdims: bool = False) -> "Array":
        """The greatest element along some axes, or all."""
        return self._reduce("max", axis, out, keepdims)

    def min(self, axis: Axes = None, out: None = None, keepdims: bool = False) -> "Array":
        """The least element along some axes, or all."""
        return self._reduce("min", axis, out, keepdims)

    def argmax(self, axis: int | None = None, out: None = None, keepdims: bool = False) -> "Array":
        """The index of the first greatest element along an axis, or in the flattened array."""
        return self._reduce("argmax", axis, out, keepdims)

    def argmin(self, axis: int | None = None, out: None = None, keepdims: bool = False) -> "Array":
        """The index of the first least element along an axis, or in the flattened array."""
        return self._reduce("argmin", axis, out, keepdims)

    def any(self, axis: Axes = None, out: None = None, keepdims: bool = False) -> "Array":
        """Whether some element is not zero, along some axes or all."""
        return self._reduce("any", axis, out, keepdims)

    def all(self, axis: Axes = None, out: None = None, keepdims: bool = False) -> "Array":
        """Whether no element is zero, along some axes or all."""
        return self._reduce("all", axis, out, keepdims)

    def _reduce(self, op: str, axis: Axes, out: None, keepdims: bool, dtype: Any = None) -> "Array":
        _no_out(out)
        dtype = None if dtype is None else _dtypes.parse_as_numpy(dtype)
        return self._op(op, axis=axis, keepdims=keepdims or None, dtype=dtype)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> "Array":
        """The elements in another dtype. ``copy`` changes nothing, since arrays are immutable."""
        target = _dtypes.parse_as_numpy(dtype)
        return self if target == self.dtype else self._op("cast", dtype=target)

    def reshape(self, *shape: int | Sequence[int], order: str = "C") -> "Array":
        """The same elements in another shape, of which one extent may be -1."""
        if order != "C":
            raise invalid(f'reshape: order must be "C", got {order!r}')
        return self._op("reshape", shape=shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: int | Sequence[int] | None) -> "Array":
        """The array with its axes in the given order, or reversed."""
        return self._op("permute_dims", axes=axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self) -> "Array":
        """The array with its axes reversed."""
        return self.transpose()

    def __getitem__(self, key: object) -> "Array":
        attrs, shape = _indexing.translate(key, self.shape)
        part = self._op("slice", **attrs) if attrs["axis"] else self
        return part if part.shape == shape else part.reshape(shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, item: object) -> bool:
        return _is_operand(item) and bool(self._operate("equal", (self, item)).any())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array on the daemon cannot be read without a copy")
        return np.asarray(self.numpy(), dtype)

    def tolist(self) -> Any:
        """Reads the array as nested lists of Python numbers."""
        return self.numpy().tolist()

    def item(self) -> Any:
        """Reads the only element as a Python number."""
        return self._only(ValueError)

    def _only(self, refusal: type[Exception]) -> Any:
        if self.size != 1:
            raise refusal(f"an array of shape {self.shape} is not one number; reduce it first")
        return self.numpy().item()

    def __bool__(self) -> bool:
        return bool(self._only(ValueError))

    def __float__(self) -> float:
        return float(self._only(TypeError))

    def __int__(self) -> int:
        return int(self._only(TypeError))

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError("only an integer array of rank 0 is an index")
        return int(self)

    def __repr__(self) -> str:
        state = self._value.state
        if isinstance(state, Handle):
            where = "removed" if state.freed else f"on {state.device}"
        elif isinstance(state, Node):
            where = "lazy"
        else:
            where = np.array2string(state, separator=", ", threshold=16).replace("\n", "")
        return f"<tensord.Array {self.dtype} {self.shape} {where}>"

    def __str__(self) -> str:
        return str(self.numpy()) if self.nbytes <= _PRINTED_BYTES else repr(self)

    def __format__(self, spec: str) -> str:
        return format(self._only(TypeError), spec) if spec else str(self)

    def __copy__(self) -> "Array":
        return self

    def __deepcopy__(self, _memo: object) -> "Array":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a tensord.Array cannot be pickled; pass its .numpy(), or give it a name")
