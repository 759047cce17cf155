"""What the namespace can do, and where."""

from typing import Any

import numpy as np

from .._placement import Place
from . import _context
from ._data_types import STANDARD, Kind, isdtype


class __array_namespace_info__:
    """Describes the namespace. Every device has the same dtypes."""

    __module__ = "tensord.array_api"

    def capabilities(self) -> dict[str, Any]:
        """The optional parts of the standard that it has."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 16}

    def default_device(self) -> str:
        """The default client's device, which is "auto" if the daemon chooses."""
        return Place(_context.builder_for())

    def devices(self) -> list[str]:
        """The default device, and then those of the default client's daemon."""
        client = _context.get_client()
        names = [self.default_device(), *(each.name for each in client.status().devices)]
        return [Place(client._builder.on(name)) for name in dict.fromkeys(names)]

    def default_dtypes(self, *, device: str | None = None) -> dict[str, np.dtype[Any]]:
        """The dtype that each kind of Python number becomes, and that of indices."""
        return {
            "real floating": np.dtype(np.float64),
            "complex floating": np.dtype(np.complex128),
            "integral": np.dtype(np.int64),
            "indexing": np.dtype(np.int64),
        }

    def dtypes(
        self, *, device: str | None = None, kind: Kind | tuple[Kind, ...] | None = None
    ) -> dict[str, np.dtype[Any]]:
        """The standard's dtypes by name, or those of some kinds."""
        return {each.name: each for each in STANDARD if kind is None or isdtype(each, kind)}
