"""The client, and the function that makes one."""

import os
from collections.abc import Iterable
from typing import Any, Literal, overload

from numpy.typing import ArrayLike, NDArray

from . import _call, _replies, _schema, _wire
from ._address import DEFAULT_ADDRESS
from ._channel import Channel
from ._replies import DryRun, Op, Status


class Client:
    """A connection to one daemon, made by `connect`. Threads may share it.

    Every method raises `Error` when it fails. A ``timeout`` is in seconds, and None sets no limit.
    """

    def __init__(self, channel: Channel, device: str | None) -> None:
        self._channel = channel
        self._device = device

    @property
    def address(self) -> str:
        """The daemon's address."""
        return self._channel.address

    @overload
    def call(
        self,
        op: str,
        /,
        *inputs: ArrayLike,
        device: str | None = None,
        require: str | Iterable[str] | None = None,
        dry_run: Literal[False] = False,
        timeout: float | None = None,
        **attrs: object,
    ) -> NDArray[Any]: ...

    @overload
    def call(
        self,
        op: str,
        /,
        *inputs: ArrayLike,
        device: str | None = None,
        require: str | Iterable[str] | None = None,
        dry_run: Literal[True],
        timeout: float | None = None,
        **attrs: object,
    ) -> DryRun: ...

    @overload
    def call(self, op: str, /, *inputs: ArrayLike, dry_run: bool, **attrs: object) -> Any: ...

    def call(
        self,
        op: str,
        /,
        *inputs: ArrayLike,
        device: Any = None,
        require: Any = None,
        dry_run: bool = False,
        timeout: Any = None,
        **attrs: object,
    ) -> Any:
        """Runs one op and returns its result as a new array.

        Args:
            op: A name or an alias from `ops`.
            inputs: Arrays in any layout, NumPy scalars, nested lists, or anything else that
                ``np.asarray`` takes. A Python bool, int or float is a weak scalar: it takes the
                dtype that the op computes in.
            device: "cpu", "cuda:N", "cuda" for any GPU, or "auto". None takes the client's.
            require: One or more of "deterministic", "exact" and "max_ulp". The call is refused
                unless the op gives them.
            dry_run: Computes nothing, and returns a `DryRun`.
            timeout: Seconds until the call fails with DEADLINE_EXCEEDED.
            attrs: The op's attributes, such as ``axis=(0, 2)`` or ``dtype=np.float32``. None
                leaves one out.
        """
        device = self._device if device is None else device
        # No name holds the request, so its memory is free again before the result is allocated.
        reply = self._channel.request(
            "Call", _call.encode_request(op, inputs, attrs, device, require, dry_run), timeout
        )
        if dry_run:
            return _call.decode_dry_run(reply)
        results = _call.decode_results(reply)
        return results[0] if len(results) == 1 else tuple(results)

    def ops(self, name: str | None = None, *, timeout: float | None = None) -> list[Op]:
        """Describes every op in the daemon's registry, or only the one with this name or alias."""
        request = _schema.ListOpsRequest(name=name).SerializeToString()
        reply = self._channel.request("ListOps", request, timeout)
        return [_replies.op_from(op) for op in _wire.parse(_schema.ListOpsReply, reply).ops]

    def status(self, *, timeout: float | None = None) -> Status:
        """Gives the daemon's version, devices, limits and use."""
        reply = self._channel.request("Status", b"", timeout)
        return _replies.status_from(_wire.parse(_schema.StatusReply, reply))

    def close(self) -> None:
        """Cancels the calls in flight and drops the connection. Closing twice is harmless."""
        self._channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<tensord.Client of {self.address}>"


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    ca: str | os.PathLike[str] | None = None,
    insecure: bool = False,
    device: str | None = None,
) -> Client:
    """Makes a client. It connects at its first call, and again after the link is lost.

    It uses TLS, except to loopback or a Unix socket with no CA given, or when told to be insecure.
    It never falls back to plain text.

    Args:
        address: HOST:PORT or unix:PATH. The default is TENSORD_ADDR, or else 127.0.0.1:7411.
        token: Sent with every call. The default is TENSORD_TOKEN.
        ca: A PEM file of the CAs to trust. The default is TENSORD_CA, or else the system's.
        insecure: Uses plain text to any address, so a CA is ignored.
        device: The device of the calls that name none. None leaves the choice to the daemon.
    """
    channel = Channel(
        address or os.environ.get("TENSORD_ADDR") or DEFAULT_ADDRESS,
        os.environ.get("TENSORD_TOKEN") if token is None else token,
        ca or os.environ.get("TENSORD_CA") or None,
        insecure,
    )
    return Client(channel, device)
