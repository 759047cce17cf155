"""A right answer, and the comparison of a result with it."""

from dataclasses import dataclass

import numpy as np

from conform import dtypes


@dataclass
class Expected:
    """A result must have the bits of `values`, or else lie within `tolerance` of `ideal`.

    `ideal` is the unrounded answer, in long double. Any NaN matches any other. A zero of the wrong
    sign passes only where `any_zero` says so, and anything at all where `unspecified` does.
    """

    values: np.ndarray
    ideal: np.ndarray | None = None
    tolerance: np.ndarray | None = None
    any_zero: np.ndarray | bool = False
    unspecified: np.ndarray | bool = False

    @classmethod
    def near(cls, ideal, dtype, tolerance, **options):
        return cls(dtypes.round_to(ideal, dtype), ideal, tolerance, **options)

    def wrong(self, got):
        """Marks the elements of got that are not right."""
        want = np.asarray(self.values)
        right = dtypes.bits(got) == dtypes.bits(want)
        if dtypes.is_float(want.dtype) and not right.all():
            got, want = dtypes.widen(got), dtypes.widen(want)
            zeros = (got == 0) & (want == 0)
            right = right | (np.isnan(got) & np.isnan(want)) | (zeros & self.any_zero)
            if self.tolerance is not None:
                right = right | (~zeros & (np.abs(got - self.ideal) <= self.tolerance))
        return ~(right | self.unspecified)

    def check(self, got, request="", operands=()):
        """Raises AssertionError, naming the first wrong elements and the operands behind them."""
        want = np.asarray(self.values)
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise AssertionError(
                f"{request}: got {got.dtype}{list(got.shape)}, want {want.dtype}{list(want.shape)}"
            )
        wrong = self.wrong(got)
        if not wrong.any():
            return
        lines = [f"{request}: {wrong.sum()} of {wrong.size} elements are wrong"]
        for index in map(tuple, np.argwhere(wrong)[:5].tolist()):
            line = f"  at {index}: got {_show(got[index])}, want {_show(want[index])}"
            if self.tolerance is not None:
                step = dtypes.ulp(self.ideal[index], want.dtype)
                error = abs(dtypes.widen(got[index]) - self.ideal[index]) / step
                line += f" ({float(error):.3g} ULP off, {self.tolerance[index] / step:.3g} allowed)"
            sources = [_show(np.broadcast_to(each, got.shape)[index]) for each in operands]
            lines.append(line + (f", from {', '.join(sources)}" if sources else ""))
        raise AssertionError("\n".join(lines))


def _show(element):
    return str(element.view("u1") if element.dtype == bool else element.item())
