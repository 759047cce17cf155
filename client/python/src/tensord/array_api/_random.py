"""What `tensord.array_api.random` offers, apart from it so that no import shows there."""

import math
import operator
import os
import threading
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np

from .._array import Array
from ._context import array, described, op

__all__ = [
    "Generator", "choice", "default_rng", "normal", "permutation", "rand", "randint", "randn",
    "random", "seed", "shuffle", "standard_normal", "uniform",
]  # fmt: skip

_Size = SupportsIndex | Iterable[SupportsIndex] | None
_LAST_WORD = 2**64 - 1
_lock = threading.Lock()  # Not a generator's own, so that one can be copied and pickled.


def _shape(size: _Size, **parameters: Any) -> tuple[int, ...]:
    """The shape of a draw, to which its parameters must broadcast."""
    shapes = {name: described(each).shape for name, each in parameters.items()}
    if size is None:
        return np.broadcast_shapes(*shapes.values())
    shape = tuple(map(operator.index, size if np.iterable(size) else [size]))
    if min(shape, default=0) < 0:
        raise ValueError(f"size {shape} has a negative extent")
    for name, own in shapes.items():
        if np.broadcast_shapes(own, shape) != shape:
            raise ValueError(f"{name} has shape {own}, which does not broadcast to size {shape}")
    return shape


def _like(parameter: Any, values: Array) -> Any:
    """A parameter that leaves the dtype of the values as it is."""
    if isinstance(parameter, (int, float, np.integer, np.floating)):
        return float(parameter)
    return op("cast", array(parameter, values), dtype=values.dtype)


def _check_weights(p: Any, count: int, least_positive: int) -> None:
    """The values are looked at only if they are at hand."""
    p = described(p)
    if p.shape != (count,):
        raise ValueError(f"p must have shape ({count},), got {p.shape}")
    if isinstance(p, Array):
        return
    weights = np.asarray(p, np.float64)
    if not (np.isfinite(weights.sum()) and (weights >= 0).all()):
        raise ValueError("p must be finite and not negative")
    if (positive := np.count_nonzero(weights)) < least_positive:
        raise ValueError(f"p has {positive} weights above 0, and this needs {least_positive}")


class Generator:
    """A source of random arrays. Its draws are the streams of its seed, from 0 on.

    A ``size`` of None gives the shape of the parameters, which for numbers has rank 0. Several
    threads may draw, and each draw gets a stream of its own.
    """

    __module__ = "tensord.array_api.random"  # The name that pickles use.

    def __init__(self, seed: SupportsIndex | None = None, *, device: Any = None) -> None:
        number = int.from_bytes(os.urandom(8), "little") if seed is None else operator.index(seed)
        if not 0 <= number <= _LAST_WORD:
            raise ValueError(f"the seed must be from 0 to 2**64 - 1, got {number}")
        self._seed = number
        self._device = device
        self._stream = 0

    def __repr__(self) -> str:
        return f"Generator(seed={self._seed})"

    def _draw(self, name: str, *bounds: int, **attrs: object) -> Array:
        with _lock:
            stream, self._stream = self._stream, self._stream + 1
        return op(name, self._seed, stream, *bounds, device=self._device, **attrs)

    def random(self, size: _Size = None, dtype: Any = None) -> Array:
        """Floats from 0 up to but not including 1, by default in float64."""
        return self._draw("random_uniform", shape=_shape(size), dtype=dtype)

    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, size: _Size = None, *, dtype: Any = None
    ) -> Array:
        """``low + (high - low) * random(size)``, which may round to high."""
        values = self.random(_shape(size, low=low, high=high), dtype)
        low, high = _like(low, values), _like(high, values)
        return op("add", op("mul", values, high - low), low)

    def standard_normal(self, size: _Size = None, dtype: Any = None) -> Array:
        """Normal floats with mean 0 and variance 1, by default in float64."""
        return self._draw("random_normal", shape=_shape(size), dtype=dtype)

    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: _Size = None, *, dtype: Any = None
    ) -> Array:
        """``loc + scale * standard_normal(size)``."""
        if not isinstance(described(scale), Array) and np.any(np.less(scale, 0)):
            raise ValueError("scale must not be negative")
        values = self.standard_normal(_shape(size, loc=loc, scale=scale), dtype)
        return op("add", op("mul", values, _like(scale, values)), _like(loc, values))

    def integers(
        self,
        low: SupportsIndex,
        high: SupportsIndex | None = None,
        size: _Size = None,
        dtype: Any = None,
        endpoint: bool = False,
    ) -> Array:
        """Integers from low up to high, or from 0 up to low, by default in int64.

        The upper end is included only with ``endpoint``. Both ends are numbers, not arrays.
        """
        first, end = (0, low) if high is None else (low, high)
        first, end = operator.index(first), operator.index(end)
        last = end if endpoint else end - 1
        if last < first:
            raise ValueError(f"there is no integer from {first} up to {end}")
        return self._draw(
            "random_integers", first, last, shape=_shape(size), dtype=dtype, endpoint=True
        )

    def _keys(self, count: int) -> Array:
        return self.integers(0, _LAST_WORD, count, "u64", endpoint=True)

    def permutation(self, x: Any, axis: int = 0) -> Array:
        """A copy of x shuffled along an axis, or for an integer, ``arange(x)`` shuffled."""
        population, count = self._population(x, axis)
        order = op("argsort", self._keys(count))
        return order if population is None else op("take", population, order, axis=axis)

    def shuffle(self, x: Array, axis: int = 0) -> None:
        """Shuffles a tensord array in place along an axis."""
        if not isinstance(x, Array):
            raise TypeError(f"only a tensord array can be shuffled, not a {type(x).__name__}")
        x[...] = self.permutation(x, axis)

    def choice(
        self, a: Any, size: _Size = None, replace: bool = True, p: Any = None, axis: int = 0
    ) -> Array:
        """A sample of a along an axis, or for an integer, of ``arange(a)``.

        ``p`` has a weight for each, and need not sum to 1. If it is a tensord array its values are
        not checked, since that would take a round trip.
        """
        population, count = self._population(a, axis)
        shape = _shape(size)
        wanted = math.prod(shape)
        needed = min(wanted, 1) if replace else wanted
        if needed > count:
            raise ValueError(
                f"cannot take {wanted} of {count}{' without replacement' * (count > 0)}"
            )
        if p is not None:
            _check_weights(p, count, needed)
        if not wanted:
            picks = self.integers(1, size=shape)
        elif replace:
            picks = self.integers(count, size=shape) if p is None else self._weighted(p, shape)
        else:
            picks = op("reshape", self._distinct(count, wanted, p), shape=shape)
        return picks if population is None else op("take", population, picks, axis=axis)

    def _weighted(self, p: Any, shape: tuple[int, ...]) -> Array:
        shares = self.random(shape)
        totals = op("cumulative_sum", _like(p, shares))
        return op("searchsorted", totals, op("mul", shares, op("take", totals, -1)), side="right")

    def _distinct(self, count: int, wanted: int, p: Any) -> Array:
        if p is None:
            return op("argtopk", self._keys(count), k=wanted, largest=False)
        # Each waits an exponential time whose rate is its weight, and the first to come are taken.
        waits = op("negative", op("log1p", op("negative", self.random(count))))
        times = op("div", waits, op("abs", _like(p, waits)))  # A weight may be -0.0.
        return op("argtopk", times, k=wanted, largest=False)

    def _population(self, given: Any, axis: int) -> tuple[Array | None, int]:
        """The array to pick from, or None for the first integers, and how many there are."""
        if isinstance(given, (int, np.integer)):
            if given < 0:
                raise ValueError(f"expected an array or an integer from 0 up, got {given}")
            return None, int(given)
        shape = described(given).shape
        if not -len(shape) <= axis < len(shape):
            raise ValueError(f"axis {axis} is out of range for shape {shape}")
        return array(given), shape[axis]


def default_rng(seed: SupportsIndex | Generator | None = None, *, device: Any = None) -> Generator:
    """A generator with a seed from 0 to 2**64 - 1, or with None a fresh one, which its repr shows.

    A generator is returned as it is.
    """
    return seed if isinstance(seed, Generator) else Generator(seed, device=device)


_shared = Generator()


def seed(seed: SupportsIndex | None = None) -> None:
    """Starts the module's own functions again, as the draws of ``default_rng(seed)``."""
    global _shared
    _shared = Generator(seed)


def rand(*shape: SupportsIndex) -> Array:
    """Floats from 0 up to but not including 1."""
    return _shared.random(shape)


def randn(*shape: SupportsIndex) -> Array:
    """Normal floats with mean 0 and variance 1."""
    return _shared.standard_normal(shape)


def randint(
    low: SupportsIndex, high: SupportsIndex | None = None, size: _Size = None, dtype: Any = None
) -> Array:
    """Integers from low up to but not including high, or from 0 up to low."""
    return _shared.integers(low, high, size, dtype)


def random(size: _Size = None) -> Array:
    """See `Generator.random`."""
    return _shared.random(size)


def uniform(low: Any = 0.0, high: Any = 1.0, size: _Size = None) -> Array:
    """See `Generator.uniform`."""
    return _shared.uniform(low, high, size)


def standard_normal(size: _Size = None) -> Array:
    """See `Generator.standard_normal`."""
    return _shared.standard_normal(size)


def normal(loc: Any = 0.0, scale: Any = 1.0, size: _Size = None) -> Array:
    """See `Generator.normal`."""
    return _shared.normal(loc, scale, size)


def permutation(x: Any) -> Array:
    """See `Generator.permutation`."""
    return _shared.permutation(x)


def shuffle(x: Array) -> None:
    """See `Generator.shuffle`."""
    _shared.shuffle(x)


def choice(a: Any, size: _Size = None, replace: bool = True, p: Any = None) -> Array:
    """See `Generator.choice`."""
    return _shared.choice(a, size, replace, p)
