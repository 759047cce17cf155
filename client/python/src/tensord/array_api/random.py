"""Random arrays, made on the daemon, with the names of NumPy's.

Example:
    rng = tensord.array_api.random.default_rng(7)
    x = rng.standard_normal((1_000_000, 64), dtype=xp.float32)

The arrays are lazy, and nothing is sent but the seed. A seed always gives the same values, though
not NumPy's. They are not for keys or passwords.
"""

from ._random import *  # noqa: F403
from ._random import __all__ as __all__
