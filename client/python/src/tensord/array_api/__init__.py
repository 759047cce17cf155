"""The Python array API standard (2024.12) and NumPy's everyday names, computed on a tensord daemon.

Example:
    import tensord.array_api as xp

    x = xp.linspace(0, 1, 1_000_000)
    print(xp.mean(xp.sin(x) ** 2))

The first array connects to TENSORD_ADDR, unless `set_client` has named a client. Where a function
takes an array, it also takes a number, a list, a NumPy array or a PyTorch tensor on the CPU.
"""

# ruff: noqa: F403

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from . import random as random
from ._context import get_client as get_client
from ._context import set_client as set_client
from ._creation import *
from ._data_types import *
from ._elementwise import *
from ._inspection import __array_namespace_info__ as __array_namespace_info__
from ._manipulation import *
from ._numpy_names import *
from ._products import *
from ._searching import *
from ._sets import *
from ._statistics import *

__array_api_version__ = "2024.12"

newaxis = None
