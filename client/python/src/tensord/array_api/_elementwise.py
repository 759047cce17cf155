"""The functions that work element by element. Two operands broadcast and promote."""

from collections.abc import Callable
from typing import TypeVar

from numpy.typing import ArrayLike

from .. import _arguments
from .._array import Array
from . import _context

__all__ = [
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "ceil", "clip", "conj", "copysign", "cos", "cosh", "divide", "equal", "exp", "expm1", "floor",
    "floor_divide", "greater", "greater_equal", "hypot", "imag", "isfinite", "isinf", "isnan",
    "less", "less_equal", "log", "log1p", "log2", "log10", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "multiply", "negative",
    "nextafter", "not_equal", "positive", "pow", "real", "reciprocal", "remainder", "round", "sign",
    "signbit", "sin", "sinh", "sqrt", "square", "subtract", "tan", "tanh", "trunc",
]  # fmt: skip

_Function = TypeVar("_Function", bound=Callable[..., Array])


def _named(function: _Function, name: str, doc: str) -> _Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def unary(name: str, doc: str) -> Callable[[ArrayLike], Array]:
    """The function for an op of one input."""

    def function(x: ArrayLike, /) -> Array:
        return x._operate(name, (x,)) if isinstance(x, Array) else function(_context.array(x))

    return _named(function, name, doc)


def binary(name: str, doc: str, op: str | None = None) -> Callable[[ArrayLike, ArrayLike], Array]:
    """The function for an op of two inputs, which may have another name."""
    op_name = op or name

    def function(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        if isinstance(x1, Array):
            return x1._operate(op_name, (x1, x2))
        if isinstance(x2, Array):
            return x2._operate(op_name, (x1, x2))
        if _arguments.is_weak(x1):  # It stays a number, so that it takes the other's dtype.
            return function(x1, _context.array(x2))
        return function(_context.array(x1), x2)

    return _named(function, name, doc)


abs = unary("abs", "The magnitude of each element.")
acos = unary("acos", "The inverse cosine.")
acosh = unary("acosh", "The inverse hyperbolic cosine.")
asin = unary("asin", "The inverse sine.")
asinh = unary("asinh", "The inverse hyperbolic sine.")
atan = unary("atan", "The inverse tangent.")
atanh = unary("atanh", "The inverse hyperbolic tangent.")
bitwise_invert = unary("bitwise_invert", "~x.")
ceil = unary("ceil", "x rounded up.")
cos = unary("cos", "The cosine of x radians.")
cosh = unary("cosh", "The hyperbolic cosine.")
exp = unary("exp", "e to the power x.")
expm1 = unary("expm1", "exp(x) - 1, accurate near 0.")
floor = unary("floor", "x rounded down.")
isfinite = unary("isfinite", "Whether x is neither infinite nor NaN.")
isinf = unary("isinf", "Whether x is infinite.")
isnan = unary("isnan", "Whether x is NaN.")
log = unary("log", "The natural logarithm.")
log1p = unary("log1p", "log(1 + x), accurate near 0.")
log2 = unary("log2", "The logarithm to base 2.")
log10 = unary("log10", "The logarithm to base 10.")
logical_not = unary("logical_not", "Whether x is zero.")
negative = unary("negative", "-x.")
reciprocal = unary("reciprocal", "1 / x.")
sign = unary("sign", "-1, 0 or 1, or for a complex number x / abs(x).")
signbit = unary("signbit", "Whether the sign bit is set, as that of -0.0 is.")
sin = unary("sin", "The sine of x radians.")
sinh = unary("sinh", "The hyperbolic sine.")
sqrt = unary("sqrt", "The square root.")
square = unary("square", "x * x.")
tan = unary("tan", "The tangent of x radians.")
tanh = unary("tanh", "The hyperbolic tangent.")
trunc = unary("trunc", "x rounded toward zero.")

add = binary("add", "x1 + x2.")
atan2 = binary("atan2", "The angle of the point (x2, x1), from -pi to pi.")
bitwise_and = binary("bitwise_and", "x1 & x2.")
bitwise_left_shift = binary("bitwise_left_shift", "x1 << x2.")
bitwise_or = binary("bitwise_or", "x1 | x2.")
bitwise_right_shift = binary("bitwise_right_shift", "x1 >> x2.")
bitwise_xor = binary("bitwise_xor", "x1 ^ x2.")
copysign = binary("copysign", "The magnitude of x1 with the sign of x2.")
divide = binary("divide", "x1 / x2.", op="true_div")
equal = binary("equal", "x1 == x2.")
floor_divide = binary("floor_divide", "x1 // x2.", op="floor_div")
greater = binary("greater", "x1 > x2.")
greater_equal = binary("greater_equal", "x1 >= x2.")
hypot = binary("hypot", "sqrt(x1**2 + x2**2), without overflow on the way.")
less = binary("less", "x1 < x2.")
less_equal = binary("less_equal", "x1 <= x2.")
logaddexp = binary("logaddexp", "log(exp(x1) + exp(x2)), without overflow on the way.")
logical_and = binary("logical_and", "Whether neither is zero.")
logical_or = binary("logical_or", "Whether either is not zero.")
logical_xor = binary("logical_xor", "Whether just one is not zero.")
maximum = binary("maximum", "The larger of the two, or NaN if either is.")
minimum = binary("minimum", "The smaller of the two, or NaN if either is.")
multiply = binary("multiply", "x1 * x2.", op="mul")
nextafter = binary("nextafter", "The float that follows x1 on the way to x2.")
not_equal = binary("not_equal", "x1 != x2.")
pow = binary("pow", "x1 ** x2.")
remainder = binary("remainder", "x1 % x2, which has the sign of x2.")
subtract = binary("subtract", "x1 - x2.", op="sub")


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """x, brought within the bounds that are given. NaN in any of the three gives NaN."""
    return _context.array(x, min, max).clip(min, max)


def conj(x: ArrayLike, /) -> Array:
    """The complex conjugate."""
    return _context.array(x).conj()


def imag(x: ArrayLike, /) -> Array:
    """The imaginary part."""
    return _context.array(x).imag


def positive(x: ArrayLike, /) -> Array:
    """+x, which is a copy."""
    return +_context.array(x)


def real(x: ArrayLike, /) -> Array:
    """The real part."""
    return _context.array(x).real


def round(x: ArrayLike, /, decimals: int = 0) -> Array:
    """The nearest number with so many decimals, and the even one of two."""
    return _context.array(x).round(decimals)
