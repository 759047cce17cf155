"""Sends a request to the daemon and to the oracle, and compares what they say."""

import numpy as np
import tensord

from conform import dtypes, oracle, reductions, views
from conform.promotion import Refused, is_weak


def describe(op, inputs, attrs):
    operands = [
        repr(each) if is_weak(each) else f"{dtypes.name(each.dtype)}{list(each.shape)}"
        for each in inputs
    ]
    return f"{op}({', '.join([*operands, *(f'{key}={value}' for key, value in attrs.items())])})"


class Judge:
    def __init__(self, client):
        self.client = client

    def check(self, op, *inputs, **attrs):
        """The daemon gives the oracle's result, or refuses where the oracle does."""
        self._check(op, inputs, attrs, dry_runs=[False])

    def check_dry_run(self, op, *inputs, **attrs):
        """A dry run gives the oracle's dtype and shape, or its refusal."""
        self._check(op, inputs, attrs, dry_runs=[True])

    def check_both(self, op, *inputs, **attrs):
        self._check(op, inputs, attrs, dry_runs=[False, True])

    def _check(self, op, inputs, attrs, dry_runs):
        try:
            expected = oracle.expect(op, inputs, attrs)
        except Refused as refusal:
            expected = refusal
        for dry_run in dry_runs:
            request = ("dry run of " if dry_run else "") + describe(op, inputs, attrs)
            try:
                got = self.client.call(op, *inputs, dry_run=dry_run, **attrs)
            except tensord.Error as error:
                if isinstance(expected, Refused) and error.code == "INVALID_ARGUMENT":
                    continue
                raise AssertionError(f"{request}: {error!r}") from None
            if isinstance(expected, Refused):
                raise AssertionError(f"{request} was accepted, despite: {expected}")
            if not dry_run:
                expected.check(got, request, () if op in (*reductions.OPS, *views.OPS) else inputs)
                continue
            want = np.asarray(expected.values)
            if (got.dtypes, got.shapes) != ((want.dtype,), (want.shape,)):
                raise AssertionError(f"{request}: got {got}, want {want.dtype}{list(want.shape)}")
