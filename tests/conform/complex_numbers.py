"""The oracle of complex numbers: NumPy in long double, and the special cases of the standard."""

import functools
import itertools

import mpmath
import numpy as np

from conform import dtypes
from conform.dtypes import WIDE

C64, C128 = np.dtype(np.complex64), np.dtype(np.complex128)
COMPLEX = (C64, C128)
inf, nan, pi = np.inf, np.nan, np.pi


def part_of(dtype):
    return np.finfo(dtype).dtype


def pair(real, imag, dtype=C128):
    """Unlike real + 1j * imag, it keeps infinities and the signs of zeros."""
    z = np.empty(np.broadcast(real, imag).shape, dtype)
    z.real, z.imag = real, imag
    return z


def parts(z):
    return np.stack([z.real, z.imag], -1)


def log1p(z):
    """NumPy adds the 1 first."""
    near = pair(np.log1p(z.real * (2 + z.real) + z.imag**2) / 2, np.log1p(z).imag, z.dtype)
    return np.where(abs(z) < 0.5, near, np.log1p(z))


# The function, and its documented bounds in c64 and c128.
BOUNDED = {
    "mul": (np.multiply, 3, 3),
    "square": (np.square, 3, 3),
    "div": (np.divide, 1, 6),
    "true_div": (np.divide, 1, 6),
    "reciprocal": (np.reciprocal, 1, 6),
    "abs": (np.abs, 1, 2),
    "sign": (np.sign, 1, 4),
    "sqrt": (np.sqrt, 1, 4),
    "log1p": (log1p, 1, 8),
    **{op: (getattr(np, op), 1, 8) for op in ("exp", "expm1", "log", "log2", "log10")},
    **{op: (getattr(np, op), 1, 8) for op in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{op: (getattr(np, op), 1, 8) for op in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
}
BINARY = ("add", "sub", "mul", "div", "true_div", "equal", "not_equal")
BINARY += ("logical_and", "logical_or", "logical_xor")
PART_BY_PART = {
    "add": np.add,
    "sub": np.subtract,
    **{op: getattr(np, op) for op in ("negative", "round", "real", "imag", "conj", "equal")},
    **{op: getattr(np, op) for op in ("not_equal", "isnan", "isinf", "isfinite")},
    **{f"logical_{op}": getattr(np, f"logical_{op}") for op in ("and", "or", "xor", "not")},
}


def error_in_ulp(got, ideal):
    """Of the worse part, in ULP of the true modulus. 0 where the dtype cannot hold that."""
    part = part_of(got.dtype)
    error = np.abs(parts(got).astype(WIDE) - parts(ideal)).max(-1) / dtypes.ulp(abs(ideal), part)
    return np.where(abs(ideal) <= np.finfo(part).max, error, 0)


def edges(dtype):
    """Every pair of special parts."""
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2.5, info.max, inf, nan]
    values = np.array([sign * size for size in sizes for sign in (1, -1)], part_of(dtype))
    return pair(values[:, None], values, dtype).ravel()


@functools.cache
def finite(dtype, seed=0, count=2000):
    """Numbers of all sizes, and crowded around the branch points, the cuts and the poles."""
    rng = np.random.default_rng(seed)
    info = np.finfo(dtype)
    top = np.log(float(info.max))

    def sized(low, high):
        return rng.choice([-1, 1], count) * np.exp(rng.uniform(low, high, count))

    def small():
        return pair(sized(-25, 0), sized(-25, 0))

    groups = [
        pair(*rng.uniform(-3, 3, (2, count))),
        pair(sized(-top - 15, top), sized(-top - 15, top)),
        pair(sized(top - 3, top), sized(top - 3, top)),
        pair(sized(-top - 15, -top + 5), sized(-top - 15, -top + 5)),
        rng.choice([0, 1, -1, 1j, -1j, pi / 2, 0.5j * pi, 2j * pi], count) + small(),
        np.exp(1j * rng.uniform(-pi, pi, count)) * (1 + small()) - rng.integers(0, 2, count),
        (rng.uniform(top - 2, top + 2, count) + 1j * sized(-2, 2))
        * 1j ** rng.integers(0, 4, count),
        edges(dtype),
    ]
    z = np.concatenate(groups).astype(dtype)
    return z[np.isfinite(z)]


def precise_power(a, b):
    """Long double has too few bits to spare for a large exponent."""
    with mpmath.workprec(200):
        powers = [mpmath.power(complex(x), complex(y)) for x, y in zip(a, b, strict=True)]
        real, imag = (
            [WIDE(mpmath.nstr(getattr(z, p), 25)) for z in powers] for p in ("real", "imag")
        )
    return pair(real, imag, np.clongdouble)


class Either(float):
    """A part whose sign is left open."""


ZERO, INF = Either(0), Either(inf)
SOME = (0.5, 2.0)  # Finite, positive and not 0.
FINITE = (-2.0, -0.0, 0.0, 0.5, 1.0)
NONZERO = (-2.0, *SOME)
LOG = [
    ((inf, -inf), nan, inf, nan),
    (-inf, SOME, inf, pi),
    (inf, SOME, inf, 0),
    (-inf, inf, inf, 3 * pi / 4),
    (inf, inf, inf, pi / 4),
    (FINITE, inf, inf, pi / 2),
    (nan, inf, inf, nan),
    (nan, (*FINITE, nan), nan, nan),
    (NONZERO, nan, nan, nan),
]
EXP = [
    (FINITE, (inf, nan), nan, nan),
    (inf, 0.0, inf, 0),
    (inf, 2.0, -inf, inf),
    (inf, (inf, nan), INF, nan),
    (nan, 0.0, nan, 0),
    (nan, (*NONZERO, nan), nan, nan),
]
# Rows of the input's parts, which may be several, and the result's. Each has a conjugate too.
SPECIAL = {
    "sqrt": [
        ((0.0, -0.0), 0.0, 0, 0),
        ((*FINITE, inf, -inf, nan), inf, inf, inf),
        (FINITE, nan, nan, nan),
        (-inf, SOME, 0, inf),
        (inf, SOME, inf, 0),
        (-inf, nan, nan, INF),
        (inf, nan, inf, nan),
        (nan, (*FINITE, nan), nan, nan),
        (-4.0, 0.0, 0, 2),
    ],
    "exp": [*EXP, ((0.0, -0.0), 0.0, 1, 0), (-inf, 2.0, -0.0, 0), (-inf, (inf, nan), ZERO, ZERO)],
    "expm1": [*EXP, ((0.0, -0.0), 0.0, 0, 0), (-inf, 2.0, -1, 0), (-inf, (inf, nan), -1, ZERO)],
    "log": [*LOG, (-0.0, 0.0, -inf, pi), (0.0, 0.0, -inf, 0), (-1.0, 0.0, 0, pi)],
    "log1p": [*LOG, (-1.0, 0.0, -inf, 0), (-2.0, 0.0, 0, pi)],
    "acosh": [*LOG, ((0.0, -0.0), 0.0, 0, pi / 2), (0.0, nan, nan, Either(pi / 2))],
    "acos": [
        ((0.0, -0.0), 0.0, pi / 2, -0.0),
        ((0.0, -0.0), nan, pi / 2, nan),
        (FINITE, inf, pi / 2, -inf),
        (NONZERO, nan, nan, nan),
        (-inf, SOME, pi, -inf),
        (inf, SOME, 0, -inf),
        (-inf, inf, 3 * pi / 4, -inf),
        (inf, inf, pi / 4, -inf),
        ((inf, -inf), nan, nan, INF),
        (nan, inf, nan, -inf),
        (nan, (*FINITE, nan), nan, nan),
    ],
    "asinh": [
        (0.0, 0.0, 0, 0),
        (SOME, inf, inf, pi / 2),
        (FINITE, nan, nan, nan),
        (inf, SOME, inf, 0),
        (inf, inf, inf, pi / 4),
        (inf, nan, inf, nan),
        (nan, 0.0, nan, 0),
        (nan, inf, INF, nan),
        (nan, (*NONZERO, nan), nan, nan),
    ],
    "atanh": [
        (0.0, 0.0, 0, 0),
        (0.0, nan, 0, nan),
        (1.0, 0.0, inf, 0),
        ((*SOME, inf), inf, 0, pi / 2),
        (NONZERO, nan, nan, nan),
        (inf, SOME, 0, pi / 2),
        (inf, nan, 0, nan),
        (nan, inf, ZERO, pi / 2),
        (nan, (*FINITE, nan), nan, nan),
    ],
    "cosh": [
        (0.0, 0.0, 1, 0),
        (0.0, (inf, nan), nan, ZERO),
        (NONZERO, (inf, nan), nan, nan),
        (inf, 0.0, inf, 0),
        (inf, 2.0, -inf, inf),
        (inf, inf, INF, nan),
        (inf, nan, inf, nan),
        (nan, 0.0, nan, ZERO),
        (nan, (*NONZERO, nan), nan, nan),
    ],
    "sinh": [
        (0.0, 0.0, 0, 0),
        (0.0, (inf, nan), ZERO, nan),
        (SOME, (inf, nan), nan, nan),
        (inf, 0.0, inf, 0),
        (inf, 2.0, -inf, inf),
        (inf, (inf, nan), INF, nan),
        (nan, 0.0, nan, 0),
        (nan, (*NONZERO, nan), nan, nan),
    ],
    "tanh": [
        (0.0, 0.0, 0, 0),
        (NONZERO, (inf, nan), nan, nan),
        (0.0, (inf, nan), 0, nan),
        (inf, 0.5, 1, 0),
        (inf, (inf, nan), 1, ZERO),
        (nan, 0.0, nan, 0),
        (nan, (*NONZERO, nan), nan, nan),
    ],
    "sign": [
        ((0.0, -0.0), 0.0, 0, ZERO),
        (nan, (*FINITE, inf, nan), nan, nan),
        ((*FINITE, inf), nan, nan, nan),
        (-inf, SOME, -1, 0),
    ],
}
ODD, EVEN = ("asinh", "atanh", "sinh", "tanh"), ("cosh",)
# op(z) is op_of_iz(iz), over i unless it is cos.
CIRCULAR = {"sin": "sinh", "cos": "cosh", "tan": "tanh", "asin": "asinh", "atan": "atanh"}


def _minus(part):
    return part if isinstance(part, Either) else -float(part)


def special_cases(op):
    """Rows of four parts, with all that the symmetries add."""
    if op in CIRCULAR:
        rows = special_cases(CIRCULAR[op])
        return [(b, -a, *((x, y) if op == "cos" else (y, _minus(x)))) for a, b, x, y in rows]
    rows = [
        (a, b, x, y)
        for reals, imags, x, y in SPECIAL[op]
        for a, b in itertools.product(np.ravel(reals), np.ravel(imags))
    ]
    rows += [(a, -b, x, _minus(y)) for a, b, x, y in rows]
    if op in ODD:
        rows += [(-a, -b, _minus(x), _minus(y)) for a, b, x, y in rows]
    if op in EVEN:
        rows += [(-a, -b, x, y) for a, b, x, y in rows]
    return rows
