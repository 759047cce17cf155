"""What the daemon says of its ops, its tensors, itself and a dry run, as plain immutable values."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np

from . import _dtypes


@dataclass(frozen=True)
class DryRun:
    """What a call or a program would give: each output's dtype and shape, and how it would run.

    ``plan`` is text for people. ``peak_bytes`` is the most memory that the job would hold on its
    device, resident inputs apart. ``unknown_axes`` has, for each output, the axes whose extents
    depend on the data. For those, its shape has the most that they can be.
    """

    dtypes: tuple[np.dtype[Any], ...]
    shapes: tuple[tuple[int, ...], ...]
    device: str
    plan: str
    peak_bytes: int
    unknown_axes: tuple[tuple[int, ...], ...] = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the first output."""
        return self.dtypes[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the first output."""
        return self.shapes[0]


@dataclass(frozen=True)
class OpInput:
    """An input of an op. One that is ``variadic`` stands for one input or more."""

    name: str
    description: str
    optional: bool
    variadic: bool = False


@dataclass(frozen=True)
class OpAttribute:
    """An attribute of an op.

    Its type is "number", "bool", "dtype", "axes", "integer", "integers" or "choice", which is one
    of the strings in ``choices``.
    """

    name: str
    description: str
    type: str
    required: bool
    default_value: str
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class OpDtype:
    """What an op gives when every input has this dtype and the attributes have their defaults.

    ``max_ulp`` is 0.5 for a correctly rounded result, and None if no bound is stated.
    """

    dtype: str
    result_dtype: str
    deterministic: bool
    exact: bool
    max_ulp: float | None


@dataclass(frozen=True)
class Op:
    """An op in the daemon's registry. ``accuracy`` says in words what ``max_ulp`` leaves out.

    The result's extents along ``unknown_axes`` depend on the data, and ``extent_bound`` says in
    words the most that they can be.
    """

    name: str
    aliases: tuple[str, ...]
    category: str
    description: str
    inputs: tuple[OpInput, ...]
    attrs: tuple[OpAttribute, ...]
    type_rule: str
    shape_rule: str
    dtypes: tuple[OpDtype, ...]
    accuracy: str
    unknown_axes: tuple[int, ...] = ()
    extent_bound: str = ""


@dataclass(frozen=True)
class Device:
    """A device in use. Memory is in bytes; ``queued``, ``running`` and ``completed`` count jobs."""

    name: str
    description: str
    memory_limit: int
    memory_used: int
    queued: int
    running: int
    completed: int
    resident_tensors: int
    resident_bytes: int
    busy_seconds: float


@dataclass(frozen=True)
class UnusableDevice:
    """A device that the daemon left out, and why."""

    name: str
    reason: str


@dataclass(frozen=True)
class Limits:
    """The bounds of a message, a tensor's rank, a device's queue and a program."""

    max_message_bytes: int
    max_rank: int
    max_queued: int
    max_nodes: int


@dataclass(frozen=True)
class PlanCache:
    """The plans that the daemon keeps, and how often a program has found its own among them."""

    plans: int
    bytes: int
    hits: int
    misses: int


@dataclass(frozen=True)
class TenantDevice:
    """One tenant's part of one device. The fields are as in `Device`."""

    name: str
    memory_limit: int
    memory_used: int
    queued: int
    running: int
    completed: int
    resident_tensors: int
    resident_bytes: int
    busy_seconds: float


@dataclass(frozen=True)
class Tenant:
    """What a tenant uses. ``durable_bytes`` is what its durable tensors take on disk.

    One that is ``removed`` is not configured, and is listed while it still holds tensors.
    """

    name: str
    admin: bool
    weight: float
    requests: int
    errors: int
    sessions: int
    durable_bytes: int
    devices: tuple[TenantDevice, ...]
    removed: bool = False


@dataclass(frozen=True)
class SessionInfo:
    """An open session. ``number`` is what `Client.evict` takes, and ``tensors`` counts handles."""

    number: int
    tenant: str
    device: str
    age_seconds: float
    idle_seconds: float
    lease_seconds: float
    tensors: int
    tensor_bytes: int
    shared_memory_bytes: int


@dataclass(frozen=True)
class Status:
    """The daemon's state. ``requests`` counts the calls that ended, ``errors`` the failed ones.

    ``tenant`` is who asked. ``tenants`` has that one, or for an admin all of them.
    """

    version: str
    uptime_seconds: float
    devices: tuple[Device, ...]
    unusable_devices: tuple[UnusableDevice, ...]
    limits: Limits
    requests: int
    errors: int
    sessions: int
    plan_cache: PlanCache
    tenant: str
    tenants: tuple[Tenant, ...]


@dataclass(frozen=True)
class TensorInfo:
    """A resident tensor. It is listed by ``name``, with handle 0, or by ``handle`` alone."""

    name: str
    handle: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    device: str
    bytes: int
    durable: bool = False
    shared: bool = False


_Value = TypeVar("_Value")


def _convert(kind: type[_Value], message: Any, **converted: object) -> _Value:
    """Fills a dataclass from the message's fields of the same names, apart from those given."""
    names = (field.name for field in fields(kind))  # type: ignore[arg-type]
    return kind(**{name: getattr(message, name) for name in names} | converted)


def op_from(message: Any) -> Op:
    """Converts an Op message."""
    return _convert(
        Op,
        message,
        aliases=tuple(message.aliases),
        unknown_axes=tuple(message.unknown_axes),
        inputs=tuple(_convert(OpInput, item) for item in message.inputs),
        attrs=tuple(
            _convert(OpAttribute, item, choices=tuple(item.choices)) for item in message.attrs
        ),
        dtypes=tuple(
            _convert(OpDtype, item, max_ulp=item.max_ulp if item.HasField("max_ulp") else None)
            for item in message.dtypes
        ),
    )


def status_from(message: Any) -> Status:
    """Converts a StatusReply."""
    return _convert(
        Status,
        message,
        devices=tuple(_convert(Device, item) for item in message.devices),
        unusable_devices=tuple(_convert(UnusableDevice, item) for item in message.unusable_devices),
        limits=_convert(Limits, message.limits),
        plan_cache=_convert(PlanCache, message.plan_cache),
        tenants=tuple(map(_tenant_from, message.tenants)),
    )


def _tenant_from(message: Any) -> Tenant:
    devices = tuple(_convert(TenantDevice, item) for item in message.devices)
    return _convert(Tenant, message, devices=devices)


def session_info_from(message: Any) -> SessionInfo:
    """Converts a SessionInfo message."""
    return _convert(SessionInfo, message)


def tensor_info_from(message: Any) -> TensorInfo:
    """Converts a TensorInfo message."""
    dtype, shape = _dtypes.from_name(message.dtype), tuple(message.shape)
    return TensorInfo(
        message.ref.name,
        message.ref.handle,
        dtype,
        shape,
        message.device,
        message.bytes,
        message.durable,
        message.shared,
    )
