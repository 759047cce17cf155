"""The Python client of tensord, a tensor compute daemon.

Example:
    with tensord.connect("127.0.0.1:7411") as td:
        total = td.call("sum", [[1, 2], [3, 4]], axis=0)
        x = td.put(total)
        share = (x / x.sum()).numpy()
"""

from ._array import Array
from ._client import Client, connect
from ._error import Error
from ._local import local
from ._models import Model, ModelPort
from ._replies import (
    Device,
    DryRun,
    Limits,
    Op,
    OpAttribute,
    OpDtype,
    OpInput,
    PlanCache,
    SessionInfo,
    Status,
    Tenant,
    TenantDevice,
    TensorInfo,
    UnusableDevice,
)

__version__ = "0.1.0"

__all__ = [
    "Array",
    "Client",
    "Device",
    "DryRun",
    "Error",
    "Limits",
    "Model",
    "ModelPort",
    "Op",
    "OpAttribute",
    "OpDtype",
    "OpInput",
    "PlanCache",
    "SessionInfo",
    "Status",
    "Tenant",
    "TenantDevice",
    "TensorInfo",
    "UnusableDevice",
    "connect",
    "local",
]

# Pickles and help() then name each of these by its public path, so the private modules may change.
for _name in __all__:
    globals()[_name].__module__ = __name__
