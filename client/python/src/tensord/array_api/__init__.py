"""The Python array API standard (2024.12), computed on a tensord daemon.

Example:
    import tensord.array_api as xp

    x = xp.linspace(0, 1, 1_000_000)
    print(xp.mean(xp.sin(x) ** 2))

The first array connects to TENSORD_ADDR, unless `set_client` has named a client.
"""

from ._context import get_client, set_client

__array_api_version__ = "2024.12"

__all__ = [
    "get_client",
    "set_client",
]
