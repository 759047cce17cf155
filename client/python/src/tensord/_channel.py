"""The connection to a daemon. Nothing else in the package uses grpcio."""

import asyncio
import contextlib
import functools
import os
import secrets
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

import grpc

from . import _aio, _credentials, _interrupts, _retry
from ._address import parse_address
from ._credentials import Credentials
from ._deadline import Deadline, time_left
from ._error import Error, Fate
from ._failure import Peer
from ._retry import Effect

# A longer request says its length in a header, so that the daemon can set memory aside for it, or
# refuse it, before it reads the bytes.
ANNOUNCE_ABOVE_BYTES = 64 * 1024

# A longer request may fill the socket to a frozen daemon, and a unary call then outlasts its
# timeout. As a stream of one message it ends in time, at the price of a few threads.
_STREAM_ABOVE_BYTES = 128 * 1024

_CLOSING_SECONDS = 1.0

_SERVICE = "/tensord.v1.Compute/"
_MODEL_SERVICE = "/inference.GRPCInferenceService/"
# On the wire, a Put of one message is the same as any of the others.
_METHODS = (
    *("Call", "Run", "Put", "Copy", "List", "Free", "ListOps", "Status"),
    *("OpenSession", "RenewSession", "CloseSession", "ListSessions", "EvictSession"),
)
_MODEL_METHODS = (
    *("ModelInfer", "ModelMetadata", "ModelConfig", "ModelStatistics"),
    *("RepositoryIndex", "RepositoryModelLoad", "RepositoryModelUnload"),
)
# The package sends only inline tensors with these. They go without the session's header, so that a
# proxy may give them to any replica.
_STATELESS = ("Call", "ModelInfer")
_PATHS = {
    **{name: _SERVICE + name for name in _METHODS},
    **{name: _MODEL_SERVICE + name for name in _MODEL_METHODS},
}

_Result = TypeVar("_Result")
_Metadata = tuple[tuple[str, str], ...]

_OPTIONS: dict[str, int | str] = {
    "grpc.max_receive_message_length": -1,
    # A restarted daemon is found again within a second, where the default is two minutes.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    # Pings find a dead link under a call that waits. The daemon takes one every five seconds.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.ping_timeout_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
    # Clients would otherwise share one connection, and a new one would inherit its back-off.
    "grpc.use_local_subchannel_pool": 1,
    "grpc.service_config_disable_resolution": 1,
}


class Channel:
    """Sends requests as bytes and gives replies as bytes. Any thread may call."""

    def __init__(self, address: str, given: Credentials, insecure: bool, retry: bool) -> None:
        target = parse_address(address)
        self.address = address
        self._authorization = tuple(_credentials.authorization(given.token))
        self._metadata = (*self._authorization, ("tensord-session", secrets.token_hex(16)))
        self._process = os.getpid()
        tls = not insecure and (given.ca is not None or not target.local)
        self._peer = Peer(address, tls, given)
        self._may_retry = retry
        self._closed = False

        options = dict(_OPTIONS)
        if target.local:
            options["grpc.enable_http_proxy"] = 0
        if target.uri.startswith("unix:"):
            options["grpc.default_authority"] = "localhost"
        if tls:
            credentials = grpc.ssl_channel_credentials(*_credentials.tls_texts(given))
            self._channel = grpc.secure_channel(target.uri, credentials, list(options.items()))
        else:
            self._channel = grpc.insecure_channel(target.uri, list(options.items()))
        self._methods: dict[str, grpc.UnaryUnaryMultiCallable[bytes, bytes]] = {
            name: self._channel.unary_unary(path) for name, path in _PATHS.items()
        }
        self._get: grpc.UnaryStreamMultiCallable[bytes, bytes] = self._channel.unary_stream(
            _SERVICE + "Get"
        )

    def is_inherited(self) -> bool:
        """Whether a fork has come between the process that made the channel and this one."""
        return os.getpid() != self._process

    def check_usable(self) -> None:
        """Raises after close or fork. A child must not wait for a lock that a lost thread held."""
        if self.is_inherited():
            raise Error(
                f"the client of {self.address} and its arrays do not survive fork; start processes"
                ' with "spawn" or "forkserver", and connect in each',
                "FAILED_PRECONDITION",
            )
        if self._closed:
            raise Error(f"the client of {self.address} is closed", "FAILED_PRECONDITION")

    def request(
        self, method: str, message: bytes, deadline: Deadline, effect: Effect = Effect.NONE
    ) -> bytes:
        """Makes a call, and makes it again while that is safe and may help."""
        return self.retrying(lambda: self.send(method, message, deadline.left()), deadline, effect)

    def retrying(
        self, work: Callable[[], _Result], deadline: Deadline, effect: Effect = Effect.NONE
    ) -> _Result:
        """The same for work that calls `send`, `put` or `get`, which each try once."""
        retry = None
        while True:
            try:
                return work()
            except Error as error:
                retry = retry or _retry.Retry(self._peer, self._may_retry)
                resume_at = retry.plan(error, effect, deadline)
                if resume_at is None:
                    raise
            for pause in _retry.pauses(resume_at, self._check_wanted):
                time.sleep(pause)

    async def request_async(self, method: str, message: bytes, deadline: Deadline) -> bytes:
        """`request` for a task, and for a call that has no effect."""
        return await self.retrying_async(
            lambda: self.send_async(method, message, deadline.left()), deadline
        )

    async def retrying_async(
        self, work: Callable[[], Awaitable[_Result]], deadline: Deadline
    ) -> _Result:
        """The same for work that calls `send_async`."""
        retry = None
        while True:
            try:
                return await work()
            except Error as error:
                retry = retry or _retry.Retry(self._peer, self._may_retry)
                resume_at = retry.plan(error, Effect.NONE, deadline)
                if resume_at is None:
                    raise
            for pause in _retry.pauses(resume_at, self._check_wanted):
                await asyncio.sleep(pause)

    def _check_wanted(self) -> None:
        if self._closed:
            raise Error(f"the client of {self.address} was closed", "CANCELLED")
        if errand := _aio.this_thread.errand:
            errand.check()

    def send(
        self, method: str, message: bytes, timeout: float | None, wait_for_link: bool = False
    ) -> bytes:
        """Makes one call. grpcio cancels it if an exception, such as Ctrl-C's, ends the wait."""
        metadata = self._metadata_for(method, message)
        may_stick = len(message) > _STREAM_ABOVE_BYTES and timeout is not None
        if may_stick or _aio.this_thread.errand:
            reply = self._upload(method, iter((message,)), timeout, metadata)
        else:
            reply = self._unary(method, message, timeout, metadata, wait_for_link)
        self._peer.reached = True
        return reply

    async def send_async(self, method: str, message: bytes, timeout: float | None) -> bytes:
        """Makes one call, which ends with the task."""
        seconds, start = time_left(timeout), self._methods[method].future
        call = self._attempt(lambda: start(message, seconds, self._metadata_for(method, message)))
        try:
            await _aio.ended(call, seconds)
            reply = self._translating(call.result)
        finally:
            del call  # It is its own exception, so a traceback through here would be a cycle.
        self._peer.reached = True
        return reply

    def _metadata_for(self, method: str, message: bytes) -> _Metadata:
        metadata = self._authorization if method in _STATELESS else self._metadata
        if len(message) > ANNOUNCE_ABOVE_BYTES:
            return (*metadata, ("tensord-bytes", str(len(message))))
        return metadata

    def _upload(
        self, method: str, messages: Iterator[bytes], timeout: float | None, metadata: _Metadata
    ) -> bytes:
        def start() -> Any:
            stub: Any = self._channel.stream_unary(_PATHS[method])
            return stub.future(messages, seconds, metadata)

        seconds = time_left(timeout)
        reply: bytes = self._stream(start, lambda call: call.result())
        return reply

    def _unary(
        self,
        method: str,
        message: bytes,
        timeout: float | None,
        metadata: _Metadata,
        wait_for_link: bool,
    ) -> bytes:
        send = functools.partial(
            self._methods[method],
            message,
            time_left(timeout),
            metadata,
            wait_for_ready=wait_for_link or None,
        )
        return self._attempt(lambda: _interrupts.unary(send))

    def put(self, messages: Iterator[bytes], timeout: float | None) -> bytes:
        """Makes a Put. Another thread draws the messages, as fast as the daemon takes them."""
        complete = False

        def draw() -> Iterator[bytes]:
            nonlocal complete
            message = next(messages)
            for following in messages:
                yield message
                message = following
            complete = True
            yield message

        try:
            return self._upload("Put", draw(), timeout, self._metadata)
        except Error as error:
            if error._fate is Fate.LOST and not complete:
                error._fate = Fate.UNSENT  # The daemon stores nothing before it has the last byte.
            raise

    def get(self, message: bytes, take: Callable[[bytes], None], timeout: float | None) -> None:
        """Makes a Get, and hands each of its replies to take."""

        def receive(call: Iterator[bytes]) -> None:
            for reply in call:
                self._peer.reached = True
                take(reply)

        start = functools.partial(self._get, message, time_left(timeout), self._metadata)
        self._stream(start, receive)

    def close(self) -> None:
        """Cancels the calls in flight and drops the connection."""
        was_closed, self._closed = self._closed, True
        if was_closed or self.is_inherited():
            return
        # grpcio then waits for each call to be collected, which one cut off by Ctrl-C never is.
        closer = threading.Thread(target=self._channel.close, daemon=True)
        with contextlib.suppress(RuntimeError):  # No thread starts while the interpreter exits.
            closer.start()
            closer.join(_CLOSING_SECONDS)

    def _stream(self, start: Callable[[], Any], finish: Callable[[Any], _Result]) -> _Result:
        self.check_usable()
        if errand := _aio.this_thread.errand:
            start = functools.partial(errand.start, start)
        return _interrupts.stream(
            lambda: self._attempt(start), lambda call: self._attempt(lambda: finish(call))
        )

    def _attempt(self, call: Callable[[], _Result]) -> _Result:
        self.check_usable()
        return self._translating(call)

    def _translating(self, call: Callable[[], _Result]) -> _Result:
        try:
            return call()
        except grpc.FutureCancelledError:
            error = Error(f"the call to {self.address} was cancelled", "CANCELLED")
        except grpc.RpcError as failure:
            error = self._translate(failure)
            # One of grpcio's frames holds it, and that cycle would hold every caller's frame.
            failure.__traceback__ = None
        except ValueError:
            self.check_usable()
            raise
        # Raised out here, it keeps no hold on grpcio's exception and its frames.
        try:
            raise error
        finally:
            del error  # A cycle through this frame would keep the callers' arrays alive.

    def _translate(self, failure: grpc.RpcError) -> Error:
        code = failure.code().name
        message = failure.details() or code
        trailers: Any = failure.trailing_metadata()  # Pairs, or None; grpcio's stubs say otherwise.
        reason = dict(trailers or ()).get("tensord-reason")
        return self._peer.explain(code, reason, message)
