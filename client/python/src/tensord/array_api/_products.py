"""Products of matrices, of vectors and of tensors."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from .. import _arguments, _methods
from .._array import Array
from .._error import invalid
from .._views import axes_of
from . import _context
from ._manipulation import moveaxis, together

__all__ = ["matmul", "matrix_transpose", "tensordot", "vecdot"]


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """x1 @ x2."""
    a, b = together("matmul", (x1, x2))
    return a @ b


def matrix_transpose(x: ArrayLike, /) -> Array:
    """A view with the last two axes swapped."""
    return _context.array(x).mT


def tensordot(
    x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[int | Sequence[int]] = 2
) -> Array:
    """The sums of products over two lists of axes, or over x1's last and x2's first so many."""
    a, b = together("tensordot", (x1, x2))
    if not isinstance(axes, Sequence):
        count = _arguments.integer(axes, "axes")
        if count < 0:
            raise invalid(f"tensordot: axes must not be negative, got {count}")
        axes = range(-count, 0), range(count)
    if len(axes) != 2:
        raise invalid(f"tensordot: axes must be a number or two lists, got {len(axes)}")
    return _methods.contract(a, b, axes_of(axes[0], a.shape), axes_of(axes[1], b.shape))


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The sums of conj(x1) * x2 along an axis. The other axes broadcast."""
    a, b = together("vecdot", (x1, x2))
    if type(axis) is not int or axis != -1 or not a.shape or not b.shape:
        a, b = moveaxis(a, axis, -1), moveaxis(b, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise invalid(f"vecdot: the vectors have {a.shape[-1]} and {b.shape[-1]} elements")
    products = (a.conj() if a.dtype.kind == "c" else a) * b
    return products.any(-1) if products.dtype == bool else products.sum(-1, products.dtype)
