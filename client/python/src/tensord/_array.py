"""Lazy arrays, with NumPy's operators and methods."""

import importlib
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from . import (
    _arguments,
    _assignment,
    _conversions,
    _dtypes,
    _indexing,
    _methods,
    _placement,
    _reductions,
    _transfer,
    _views,
)
from ._builder import Builder, Holder, first_array
from ._deadline import Deadline
from ._error import invalid
from ._graph import Value
from ._replies import DryRun
from ._session import Handle

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")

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
    if isinstance(value, (int, float, complex)):
        return isinstance(value, bool)
    inner = first_array(value)
    array = _arguments.as_array(value) if inner is None else inner._beside(value)
    return array.dtype.kind == "b"


def _is_operand(value: object) -> bool:
    return isinstance(value, (Array, int, float, complex, list, tuple, range)) or hasattr(
        value, "__array__"
    )


def _declines(x: "Array", op: str, other: object) -> bool:
    """``[0] * n`` is left to Python, which repeats the list as it does for NumPy's integers."""
    is_count = op == "mul" and _views.is_scalar(x) and x.dtype.kind in "iu"
    return not _is_operand(other) or (is_count and isinstance(other, (list, tuple)))


def _binary(op: str, reflected: bool = False) -> Callable[["Array", object], "Array"]:
    def method(self: "Array", other: object) -> "Array":
        if not isinstance(other, (Array, int, float)) and _declines(self, op, other):
            return NotImplemented  # type: ignore[no-any-return]
        return self._operate(op, (other, self) if reflected else (self, other))

    return method


def _in_place(op: str) -> Callable[["Array", object], "Array"]:
    """``x += y`` keeps the dtype and the shape of x, as in NumPy."""
    plain = _binary(op)

    def method(self: "Array", other: object) -> "Array":
        result = plain(self, other)
        if result is NotImplemented or _views.is_scalar(self):
            return result
        if result.shape != self.shape or not _dtypes.is_same_kind(result.dtype, self.dtype):
            raise invalid(
                f"{op}: an in-place operator cannot turn {self.dtype} {self.shape} into"
                f" {result.dtype} {result.shape}; use the plain operator",
                TypeError if result.shape == self.shape else ValueError,
            )
        _assignment.replace(self, result.astype(self.dtype, copy=False))
        return self

    return method


class Array(Holder):
    """An array on the daemon, or an expression that would make one.

    `tensord.array_api`, `Client.put`, `Client.ref` and `Client.op` make them. Operators and methods
    mean what NumPy's do, and compute nothing until an array is read or kept. The daemon's memory is
    freed when the array, its views and every expression that still needs it have been collected.
    """

    __slots__ = ()
    _link: _views.Link | None = None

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
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self._value.dtype.itemsize

    @property
    def device(self) -> str:
        """The device that computes it: "cpu", "cuda", "cuda:N", or "auto" if the daemon chooses."""
        return _placement.Place(self._builder)

    @property
    def resident_on(self) -> str | None:
        """The device that holds its elements, or None while none does."""
        state = self._value.state
        return state.device if isinstance(state, Handle) else None

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in _API_VERSIONS:
            raise invalid(f"api_version {api_version!r} is none of {', '.join(_API_VERSIONS)}")
        return importlib.import_module("tensord.array_api")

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

    to_device = _placement.to_device

    def _copy(self, name: _transfer.Name | None, device: str | None, deadline: Deadline) -> "Array":
        handle = self._resident(deadline)
        handle, _ = _transfer.copy(self._builder.session, handle, name, device, deadline)
        builder = self._builder if device is None else self._builder.on(device)
        return Array(builder, Value(self.dtype, self.shape, handle))

    def _resident(self, deadline: Deadline) -> Handle:
        while not isinstance(state := self._value.state, Handle):
            self._builder.evaluation(None, None, deadline).keep([self._value])
        return state

    def _op(self, op: str, **attrs: object) -> "Array":
        return Array(self._builder, self._builder.apply(op, (self,), attrs))

    def _apply(self, op: str, *inputs: object, **attrs: object) -> "Array":
        """The result of an op of any inputs, on this array's device."""
        return Array(self._builder, self._builder.apply(op, inputs, attrs))

    def _beside(self, x: Any, dtype: np.dtype[Any] | None = None) -> "Array":
        """x if it is an array of that dtype, or else its elements on this array's device."""
        if isinstance(x, Array):
            return x if dtype is None else x.astype(dtype, copy=False)
        if first_array(x) is None:
            return from_host(self._builder, _arguments.as_array(x, dtype))
        return self._apply("concat", *(self._beside(each, dtype)[None] for each in x))

    def _holding(self, value: Value) -> "Array":
        return Array(self._builder, value)

    def _viewing(self, link: _views.Link) -> "Array":
        return View(self._builder, link)

    def _rebind(self, value: Value) -> None:
        """Values never change, so expressions that were built from the old one keep it."""
        self._value.owner = None
        value.owner = weakref.ref(self)
        self._value = value

    def _operate(self, op: str, inputs: tuple[object, ...]) -> "Array":
        if self._value.dtype_name == "bool" and all(map(_is_bool, inputs)):
            if op == "abs":
                return self.copy()
            if op == "matmul":
                counted = [self._builder.apply("cast", (x,), {"dtype": "f32"}) for x in inputs]
                return self._combine(op, [Array(self._builder, each) for each in counted]) > 0
            op = _ON_BOOL.get(op, op)
        if op == "floor_div":
            return _methods.floor_divide(self, inputs)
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
    __hash__ = _conversions.to_hash

    def __divmod__(self, other: object) -> tuple["Array", "Array"]:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> tuple["Array", "Array"]:
        return other // self, other % self

    def __neg__(self) -> "Array":
        return self._op("negative")

    def __pos__(self) -> "Array":
        return self.copy()

    def __abs__(self) -> "Array":
        return self._operate("abs", (self,))

    def __invert__(self) -> "Array":
        return self._op("bitwise_invert")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """A plain call of a function that is also an op stays lazy. Any other reads the arrays."""
        if method == "__call__" and not options and ufunc.__name__ in _UFUNCS:
            return self._operate(_UFUNCS[ufunc.__name__], inputs)
        written = inputs[:1] if method == "at" else options.get("out", ())
        _reductions.no_out(next((each for each in written if isinstance(each, Array)), None))
        if isinstance(options.get("where"), Array):
            options["where"] = options["where"].numpy()
        return getattr(ufunc, method)(
            *(each.numpy() if isinstance(each, Array) else each for each in inputs), **options
        )

    sum, prod, mean = _reductions.sum, _reductions.prod, _reductions.mean
    std, var = _reductions.std, _reductions.var
    max, min = _reductions.max, _reductions.min
    argmax, argmin = _reductions.argmax, _reductions.argmin
    any, all = _reductions.any, _reductions.all
    cumsum, cumprod = _reductions.cumsum, _reductions.cumprod

    astype, copy, flatten = _methods.astype, _methods.copy, _methods.flatten
    clip, round = _methods.clip, _methods.round
    conj = conjugate = _methods.conj
    dot, trace = _methods.dot, _methods.trace
    take, repeat, nonzero = _methods.take, _methods.repeat, _methods.nonzero
    argsort, searchsorted = _methods.argsort, _methods.searchsorted
    sort, fill = _assignment.sort, _assignment.fill

    reshape, ravel, squeeze = _views.reshape, _views.ravel, _views.squeeze
    transpose, swapaxes, diagonal = _views.transpose, _views.swapaxes, _views.diagonal

    @property
    def T(self) -> "Array":
        """A view with the axes reversed."""
        return _views.reverse_axes(self)

    @property
    def mT(self) -> "Array":
        """A view with the last two axes swapped."""
        return _views.swap_last_axes(self)

    @property
    def real(self) -> "Array":
        """The real parts. Those of a complex array are a view that cannot be written."""
        return _views.component(self, "real") if self.dtype.kind == "c" else self

    @property
    def imag(self) -> "Array":
        """The imaginary parts, as a view that cannot be written."""
        if self.dtype.kind == "c":
            return _views.component(self, "imag")
        return _views.broadcast_to(self._beside(np.zeros((), self.dtype)), self.shape)

    __getitem__, __setitem__ = _indexing.get, _assignment.assign

    def __len__(self) -> int:
        if not self.shape:
            raise invalid("an array of rank 0 has no length", TypeError)
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        return _indexing.rows(self)

    def __contains__(self, item: object) -> bool:
        return _is_operand(item) and bool(self._operate("equal", (self, item)).any())

    tolist, item, __array__ = _conversions.tolist, _conversions.item, _conversions.to_numpy
    __bool__, __int__ = _conversions.to_bool, _conversions.to_int
    __float__, __complex__ = _conversions.to_float, _conversions.to_complex
    __index__, __round__ = _conversions.to_index, _conversions.to_rounded
    __dlpack__, __dlpack_device__ = _conversions.to_dlpack, _conversions.dlpack_device
    __repr__, __str__ = _conversions.to_repr, _conversions.to_str
    __format__, __trunc__ = _conversions.to_format, _conversions.to_int

    def __copy__(self) -> "Array":
        return self.copy()

    def __deepcopy__(self, _memo: object) -> "Array":
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a tensord.Array cannot be pickled; pass its .numpy(), or give it a name")


class View(Array):
    """An array whose elements are some of another's, so that its value follows that one's."""

    __slots__ = ("_link",)
    _link: _views.Link

    def __init__(self, builder: Builder, link: _views.Link) -> None:
        self._builder = builder
        self._link = link

    @property
    def _value(self) -> Value:  # type: ignore[override]
        return self._link.value()


def from_host(builder: Builder, host: NDArray[Any]) -> Array:
    """An array with a copy of the elements, which are uploaded now unless they are few."""
    return Array(builder, _placement.copy_of(builder, host))
