"""The client, and the function that makes one."""

import numbers
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, overload

from numpy.typing import ArrayLike, NDArray

from . import _arguments, _dtypes, _inference, _models, _replies, _schema, _transfer, _wire
from ._address import DEFAULT_ADDRESS
from ._array import Array
from ._builder import Builder
from ._channel import Channel
from ._credentials import Credentials
from ._deadline import Deadline
from ._error import invalid
from ._evaluation import Goal
from ._graph import Value
from ._models import Model
from ._op_call import OpCall
from ._replies import DryRun, Op, SessionInfo, Status, TensorInfo
from ._retry import Effect
from ._session import Handle, Session

_OPTIONS_OF_A_RUN = frozenset(("device", "require", "dry_run", "timeout"))
_LONGEST_LEASE_SECONDS = 1e9


class Client:
    """A connection to one daemon, made by `connect`. Threads may share it.

    Every method raises `Error` when it fails. A ``timeout`` is in seconds, and None sets no limit.
    """

    def __init__(self, channel: Channel, device: str | None, lease: float | None = None) -> None:
        self._channel = channel
        self._session = Session(channel, device, lease)
        self._builder = Builder(self._session, device)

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

        What is too large for one message travels in chunks, and is freed again before this returns.

        Args:
            op: A name or an alias from `ops`.
            inputs: This client's arrays, NumPy's in any layout, NumPy scalars, nested lists, or
                anything else that ``np.asarray`` takes. A Python bool, int or float is a weak
                scalar: it takes the dtype that the op computes in. None leaves an optional one out.
            device: "cpu", "cuda:N", "cuda" for any GPU, or "auto". None takes the client's.
            require: One or more of "deterministic", "exact" and "max_ulp". The call is refused
                unless the op gives them.
            dry_run: Computes nothing, and returns a `DryRun`.
            timeout: Seconds until the call fails with DEADLINE_EXCEEDED.
            attrs: The op's attributes, such as ``axis=(0, 2)`` or ``dtype=np.float32``. None
                leaves one out.
        """
        use = OpCall(self._builder, op, inputs, attrs, device, require, dry_run, Deadline(timeout))
        return use.run()

    async def call_async(
        self,
        op: str,
        /,
        *inputs: ArrayLike,
        device: str | None = None,
        require: str | Iterable[str] | None = None,
        dry_run: bool = False,
        timeout: float | None = None,
        **attrs: object,
    ) -> Any:
        """`call` for asyncio, on any event loop. Cancelling the task cancels the request."""
        use = OpCall(self._builder, op, inputs, attrs, device, require, dry_run, Deadline(timeout))
        return await use.run_async()

    def op(self, op: str, /, *inputs: ArrayLike, **attrs: object) -> Array:
        """Gives the result of an op as a lazy array. Inputs and attributes are as in `call`.

        A wrong dtype, shape or attribute is raised here. Host arrays are copied, so a later change
        to one does not reach the result. An op whose shape depends on the data, such as
        ``nonzero``, is computed now, and its result stays resident.
        """
        for name in _OPTIONS_OF_A_RUN.intersection(attrs):
            raise invalid(f"{op}: a lazy op takes no {name}; see get(), keep() and plan()")
        builder = self._builder_of(inputs)
        return Array(builder, builder.apply(op, inputs, attrs))

    def _builder_of(self, given: Sequence[object]) -> Builder:
        """That of the first of this client's arrays, whose device a program then takes."""
        for each in given:
            if isinstance(each, Array) and each._builder.session is self._session:
                return each._builder
        return self._builder

    def put(
        self,
        array: ArrayLike,
        /,
        name: str | None = None,
        *,
        device: str | None = None,
        durable: bool = False,
        shared: bool = False,
        timeout: float | None = None,
    ) -> Array:
        """Stores an array of any size on the daemon.

        Args:
            array: What ``np.asarray`` takes, or one of this client's arrays, which is computed if
                need be and does not leave the daemon.
            name: Also stores it under this name, in place of what had it. A name outlives the
                array and the client, until `rm`.
            device: "cpu", "cuda:N" or "cuda". None takes the client's, or else the daemon's choice.
            durable: The name is on the daemon's disk when this returns, and outlasts a restart.
            shared: Every tenant may read it, as "OWNER/NAME".
            timeout: Seconds until the call fails with DEADLINE_EXCEEDED.
        """
        deadline = Deadline(timeout)
        if name is None and (durable or shared):
            raise invalid("a durable or shared tensor needs a name")
        named = None if name is None else _transfer.Name(_name(name), bool(durable), bool(shared))
        device = None if device in (None, "auto") else _arguments.text(device, "device")
        if isinstance(array, Array):
            self._builder.value_of(array)
            return array._copy(named, device, deadline)
        host = _arguments.as_array(array)
        _dtypes.name_of(host.dtype)
        self._builder.learn_ops(deadline)
        handle = _transfer.put(self._session, host, named, device, deadline)
        builder = self._builder if device is None else self._builder.on(device)
        return Array(builder, Value(host.dtype, host.shape, handle))

    def ref(self, name: str, /, *, timeout: float | None = None) -> Array:
        """Gives a named tensor as a resident array, which keeps its value if the name changes.

        Here and in `get`, a tensor that another tenant shares is "OWNER/NAME".
        """
        deadline = Deadline(timeout)
        handle, info = _transfer.copy(self._session, _name(name), None, None, deadline)
        self._builder.learn_ops(deadline)
        return Array(self._builder, Value(info.dtype, info.shape, handle))

    @overload
    def get(
        self,
        tensor: Array | str,
        /,
        *,
        device: str | None = None,
        require: str | Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> NDArray[Any]: ...

    @overload
    def get(
        self,
        *tensors: Array | str,
        device: str | None = None,
        require: str | Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> tuple[NDArray[Any], ...]: ...

    def get(
        self,
        *tensors: Array | str,
        device: str | None = None,
        require: str | Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Fetches an array or a named tensor as a new NumPy array, or several as a tuple.

        The lazy ones are computed by one program, and never again. ``device`` and ``require`` apply
        to that program, as in `call`.
        """
        deadline = Deadline(timeout)
        values = self._values([each for each in tensors if not isinstance(each, str)])
        read = iter(self._builder_of(tensors).evaluation(device, require, deadline).read(values))
        results = [
            _transfer.get(self._session, _name(each), deadline)
            if isinstance(each, str)
            else next(read)
            for each in tensors
        ]
        return results[0] if len(results) == 1 else tuple(results)

    def keep(
        self,
        *arrays: Array,
        device: str | None = None,
        require: str | Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> None:
        """Computes lazy arrays by one program, and leaves them resident without fetching them."""
        evaluation = self._builder_of(arrays).evaluation(device, require, Deadline(timeout))
        evaluation.keep(self._values(arrays))

    def plan(
        self,
        *arrays: Array,
        device: str | None = None,
        require: str | Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> DryRun:
        """Says how the daemon would compute the lazy ones of these arrays, and computes nothing."""
        evaluation = self._builder_of(arrays).evaluation(device, require, Deadline(timeout))
        return evaluation.plan(self._values(arrays))

    def move(self, tensor: Array | str, /, device: str, *, timeout: float | None = None) -> None:
        """Moves an array or a named tensor to a device. `Array.to_device` makes a copy there."""
        deadline = Deadline(timeout)
        device = _arguments.text(device, "device")
        if isinstance(tensor, str):
            _transfer.move(self._session, _name(tensor), device, deadline)
        else:
            self._values([tensor])
            _transfer.move(self._session, tensor._resident(deadline), device, deadline)
            tensor._builder = self._builder.on(device)

    def ls(self, prefix: str = "", *, timeout: float | None = None) -> list[TensorInfo]:
        """Lists the named tensors and then this client's arrays, or the names with a prefix."""
        deadline = Deadline(timeout)
        self._session.flush(deadline)
        request = _schema.ListRequest(prefix=_arguments.text(prefix, "prefix"))
        pages = self._pages("List", request, _schema.ListReply, deadline)
        return [_replies.tensor_info_from(each) for page in pages for each in page.tensors]

    def _pages(self, method: str, request: Any, kind: Any, deadline: Deadline) -> Iterator[Any]:
        while True:
            reply = self._channel.request(method, request.SerializeToString(), deadline)
            yield (page := _wire.parse(kind, reply))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def rm(
        self, *tensors: Array | str, missing_ok: bool = False, timeout: float | None = None
    ) -> None:
        """Removes names, and frees resident arrays without waiting for their collection.

        If a name is unknown nothing is removed, unless ``missing_ok`` is set.
        """
        deadline = Deadline(timeout)
        values = self._values([each for each in tensors if not isinstance(each, str)])
        if refs := [{"name": _name(each)} for each in tensors if isinstance(each, str)]:
            request = _schema.FreeRequest(tensors=refs, missing_ok=bool(missing_ok))
            self._channel.request("Free", request.SerializeToString(), deadline, Effect.NAMES)
        for value in values:
            if isinstance(state := value.state, Handle):
                state.free()
        self._session.flush(deadline)

    def _values(self, arrays: Sequence[object]) -> list[Value]:
        values = []
        for array in arrays:
            if not isinstance(array, Array):
                raise invalid(f"expected a tensord.Array, got {type(array).__name__}")
            values.append(self._builder.value_of(array))
        return values

    def ops(self, name: str | None = None, *, timeout: float | None = None) -> list[Op]:
        """Describes every op in the daemon's registry, or only the one with this name or alias."""
        name = None if name is None else _arguments.text(name, "name")
        return self._builder.list_ops(name, Deadline(timeout))

    def infer(
        self,
        model: str,
        inputs: Mapping[str, ArrayLike] | ArrayLike | None = None,
        /,
        *,
        version: int | str | None = None,
        outputs: str | Iterable[str] | None = None,
        timeout: float | None = None,
        **named: ArrayLike,
    ) -> dict[str, NDArray[Any]]:
        """Calls a model, and returns its outputs by name as new arrays.

        Args:
            model: A name from `models`.
            inputs: The arrays by name, or the model's only input. An array is sent with its own
                dtype. A list or a Python number takes the dtype that the model wants.
            version: None takes the highest that is loaded.
            outputs: The name, or the names, of those to return. None takes all.
            timeout: Seconds until the call fails with DEADLINE_EXCEEDED.
            named: More inputs.
        """
        deadline = Deadline(timeout)
        call = _inference.Inference(model, version)
        if (question := call.question(inputs, named)) is not None:
            call.learn(self._channel.request("ModelMetadata", question, deadline))
        given = call.name_inputs(inputs, named)
        for name, each in given.items():
            if isinstance(each, Array):
                given[name] = each.numpy(timeout=deadline.left())
        # No name holds the request, so its memory is free again before the results are allocated.
        reply = self._channel.request("ModelInfer", call.encode(given, outputs), deadline)
        return _inference.decode(reply)

    async def infer_async(
        self,
        model: str,
        inputs: Mapping[str, ArrayLike] | ArrayLike | None = None,
        /,
        *,
        version: int | str | None = None,
        outputs: str | Iterable[str] | None = None,
        timeout: float | None = None,
        **named: ArrayLike,
    ) -> dict[str, NDArray[Any]]:
        """`infer` for asyncio, on any event loop. Cancelling the task cancels the request."""
        deadline, request = Deadline(timeout), self._channel.request_async
        call = _inference.Inference(model, version)
        if (question := call.question(inputs, named)) is not None:
            call.learn(await request("ModelMetadata", question, deadline))
        given = call.name_inputs(inputs, named)
        for name, each in given.items():
            if isinstance(each, Array):
                evaluation = each._builder.evaluation(None, None, deadline)
                (given[name],) = await evaluation.read_async([each._value], Goal.READ)
        return _inference.decode(await request("ModelInfer", call.encode(given, outputs), deadline))

    def models(self, name: str | None = None, *, timeout: float | None = None) -> list[Model]:
        """Describes every version of every model, or of the one with this name."""
        name = None if name is None else _arguments.text(name, "name")
        return _models.list_models(self._channel, name, Deadline(timeout))

    def load_model(self, name: str, /, *, timeout: float | None = None) -> None:
        """Reads a model from its folder, for the first time or again, and waits until it serves."""
        _models.change(self._channel, "RepositoryModelLoad", name, Deadline(timeout))

    def unload_model(self, name: str, /, *, timeout: float | None = None) -> None:
        """Stops serving a model. Where there are tenants, this and `load_model` are for admins."""
        _models.change(self._channel, "RepositoryModelUnload", name, Deadline(timeout))

    def status(self, *, timeout: float | None = None) -> Status:
        """Gives the daemon's version, devices, limits and use."""
        deadline = Deadline(timeout)
        self._session.try_flush(deadline)
        reply = self._channel.request("Status", b"", deadline)
        return _replies.status_from(_wire.parse(_schema.StatusReply, reply))

    def sessions(self, *, timeout: float | None = None) -> list[SessionInfo]:
        """Lists the tenant's open sessions, or for an admin those of all tenants."""
        request = _schema.ListSessionsRequest()
        pages = self._pages("ListSessions", request, _schema.ListSessionsReply, Deadline(timeout))
        return [_replies.session_info_from(each) for page in pages for each in page.sessions]

    def evict(self, session: SessionInfo | int, /, *, timeout: float | None = None) -> None:
        """Ends one of `sessions`, or the one with this number, and frees its arrays. For admins."""
        number = session.number if isinstance(session, SessionInfo) else session
        whole = isinstance(number, numbers.Integral) and not isinstance(number, bool)
        if not whole or not 0 <= int(number) < 1 << 64:
            raise invalid(f"expected one of sessions() or its number, got {session!r}")
        request = _schema.EvictSessionRequest(number=int(number)).SerializeToString()
        # After a restart, the number could be that of another session.
        self._channel.request("EvictSession", request, Deadline(timeout), Effect.UNREPEATABLE)

    def close(self) -> None:
        """Frees this client's arrays, cancels its calls and drops the connection. Names stay.

        Closing twice is harmless.
        """
        self._session.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<tensord.Client of {self.address}>"


def _name(value: object) -> str:
    name = _arguments.text(value, "name")
    if not name:
        raise invalid("a tensor's name must not be empty")
    return name


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    ca: str | os.PathLike[str] | None = None,
    cert: str | os.PathLike[str] | None = None,
    key: str | os.PathLike[str] | None = None,
    insecure: bool = False,
    device: str | None = None,
    lease: float | None = None,
    retry: bool = True,
) -> Client:
    """Makes a client. It connects at its first call, and again after the link is lost.

    It uses TLS, except to loopback or a Unix socket with no CA given, or when told to be insecure.
    It never falls back to plain text.

    Args:
        address: HOST:PORT or unix:PATH. The default is TENSORD_ADDR, or else 127.0.0.1:7411.
        token: Sent with every call. The default is TENSORD_TOKEN.
        ca: A PEM file of the CAs to trust. The default is TENSORD_CA, or else the system's.
        cert: A PEM certificate, for a daemon that asks for one. The default is TENSORD_CERT.
        key: Its key, unless that is in the same file. The default is TENSORD_KEY.
        insecure: Uses plain text to any address, so a CA is ignored.
        device: The device of the calls that name none. None leaves the choice to the daemon.
        lease: Seconds for which the daemon keeps this client's arrays when it hears nothing from
            it. The client renews it in the background. The default is 10 minutes.
        retry: While the daemon is busy or restarting, a call is sent again for up to 15 s, within
            its timeout, unless it might then take effect twice. False raises at once.
    """
    if device is not None:
        _arguments.text(device, "device")
    if lease is not None:
        if isinstance(lease, bool) or not isinstance(lease, numbers.Real) or not float(lease) > 0:
            raise invalid(f"lease must be a positive number of seconds or None, not {lease!r}")
        lease = min(float(lease), _LONGEST_LEASE_SECONDS)
    credentials = Credentials(
        os.environ.get("TENSORD_TOKEN") if token is None else token,
        ca or os.environ.get("TENSORD_CA") or None,
        cert or os.environ.get("TENSORD_CERT") or None,
        key or os.environ.get("TENSORD_KEY") or None,
    )
    address = address or os.environ.get("TENSORD_ADDR") or DEFAULT_ADDRESS
    channel = Channel(address, credentials, insecure, bool(retry))
    return Client(channel, device, lease)
