"""The ops that read no tensor, as docs/random.md defines them, in Python's own integers."""

import math

import numpy as np

from conform import dtypes
from conform.dtypes import F32, F64, FINFO
from conform.expected import Expected

OPS = ("arange", "random_uniform", "random_normal", "random_integers")


def philox(counter, key):
    """Philox4x32-10, of four words and two."""
    (a, b, c, d), (k, m) = counter, key
    for _ in range(10):
        (high_a, low_a), (high_c, low_c) = (
            divmod(a * 0xD2511F53, 2**32),
            divmod(c * 0xCD9E8D57, 2**32),
        )
        a, b, c, d = high_c ^ b ^ k, low_c, high_a ^ d ^ m, low_a
        k, m = (k + 0x9E3779B9) % 2**32, (m + 0xBB67AE85) % 2**32
    return a, b, c, d


def halves(seed, stream, position):
    """L and H."""
    (p1, p0), (s1, s0), (k1, k0) = (divmod(each, 2**32) for each in (position, stream, seed))
    a, b, c, d = philox((p0, p1, s0, s1), (k0, k1))
    return a + (b << 32), c + (d << 32)


def blocks(seed, stream, count):
    return [halves(seed, stream, position) for position in range(count)]


def uniform(blocks, dtype):
    bits = FINFO[dtype].nmant + 1
    values = [(low >> 64 - bits) / 2**bits for low, _ in blocks]
    return Expected(dtypes.cast(np.array(values), dtype))


def normal(blocks, dtype):
    if dtype == F64:
        pairs = [(((low >> 11) + 1) / 2**53, (high >> 11) / 2**53) for low, high in blocks]
    else:
        pairs = [(((low >> 24) + 1) / 2**40, low % 2**24 / 2**24) for low, _ in blocks]
    working = F64 if dtype == F64 else F32
    u, v = np.array(pairs).astype(working).T
    angle = v * working.type(math.tau)
    ideal = np.sqrt(-2 * np.log(dtypes.widen(u))) * np.cos(dtypes.widen(angle))
    return Expected.near(ideal, dtype, (16 if dtype == working else 1) * dtypes.ulp(ideal, dtype))


def integers(blocks, first, last, dtype):
    values = [first + (last - first + 1) * (low * 2**64 + high) // 2**128 for low, high in blocks]
    return Expected(np.array(values, dtype))
