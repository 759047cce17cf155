"""Resident tensors, sessions and shared memory, through stock grpcio and protobuf alone."""

import fcntl
import mmap
import os
import queue
import secrets
import socket
from contextlib import contextmanager

import grpc
import numpy as np

from harness.stock import MIB, Client, array_of, pb, tensor

ENTRY = 512
SIZE_SEALS = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW
REPLIES = {
    "Call": "CallReply",
    "Run": "CallReply",
    "Put": "TensorInfo",
    "Get": "GetReply",
    "Copy": "TensorInfo",
    "List": "ListReply",
    "Free": "FreeReply",
    "OpenSession": "Session",
    "RenewSession": "Session",
    "CloseSession": "CloseSessionReply",
    "ListSessions": "ListSessionsReply",
    "EvictSession": "EvictSessionReply",
}


def ref(key):
    """A Ref's dict from a handle, a name, or such a dict."""
    if isinstance(key, dict):
        return key
    return {"name" if isinstance(key, str) else "handle": key}


def noise(count):
    return np.frombuffer(np.random.default_rng(count).bytes(count), np.uint8)


def header(key, count, **fields):
    """The first message of an upload of so many bytes."""
    return {"keep": ref(key), "tensor": {"dtype": "u8", "shape": [count]}, **fields}


def failure(action, *arguments, **options):
    """The code, the reason and the message of an action that must fail."""
    try:
        action(*arguments, **options)
    except grpc.RpcError as error:
        reason = dict(error.trailing_metadata() or ()).get("tensord-reason")
        return error.code().name, reason, error.details()
    raise AssertionError("the call succeeded")


class Upload:
    """A Put that a test feeds message by message."""

    def __init__(self, user, *messages):
        self._queue = queue.SimpleQueue()
        self.future = user.start_put(iter(self._queue.get, None))
        self.future.add_done_callback(lambda _: self._queue.put(None))
        for message in messages:
            self.send(**message)

    def send(self, **fields):
        self._queue.put(fields)

    def end(self):
        self._queue.put(None)
        return self.future.result(60)


class User(Client):
    """A connection with a session id. A lease opens the session."""

    def __init__(self, address, lease=600, session=None, **options):
        super().__init__(address, **options)
        self.session = secrets.token_hex(16) if session is None else session
        if lease is not None:
            self.ask("OpenSession", lease_seconds=lease)

    def _invoke(self, kind, method):
        return getattr(self.channel, kind)(
            f"/tensord.v1.Compute/{method}",
            lambda fields: getattr(pb, f"{method}Request")(**fields).SerializeToString(),
            getattr(pb, REPLIES[method]).FromString,
        )

    def _options(self):
        return {
            "timeout": 120,
            "metadata": [("tensord-session", self.session)] * bool(self.session),
        }

    def packet(self):
        """What it sends to the shared-memory socket."""
        return self.session

    def ask(self, method, /, **fields):
        return self._invoke("unary_unary", method)(fields, **self._options())

    def start_asking(self, method, /, **fields):
        return self._invoke("unary_unary", method).future(fields, **self._options())

    def start_put(self, messages):
        return self._invoke("stream_unary", "Put").future(iter(messages), **self._options())

    def upload(self, *messages):
        return self.start_put(messages).result()

    def put(self, key, array, chunk=MIB, **fields):
        described = tensor(array)["tensor"]
        data = described.pop("data")
        chunks = ({"chunk": data[at : at + chunk]} for at in range(0, len(data), chunk))
        return self.upload({"keep": ref(key), "tensor": described, **fields}, *chunks)

    def start_get(self, key, **fields):
        return self._invoke("unary_stream", "Get")(
            {"tensor": ref(key), **fields}, **self._options()
        )

    def get(self, key, **fields):
        first, *rest = self.start_get(key, **fields)
        data = b"".join(reply.chunk for reply in (first, *rest))
        return array_of(pb.Tensor(dtype=first.info.dtype, shape=first.info.shape, data=data))

    def copy(self, key, keep=None, **fields):
        return self.ask("Copy", tensor=ref(key), keep=None if keep is None else ref(keep), **fields)

    def free(self, *keys, **fields):
        self.ask("Free", tensors=map(ref, keys), **fields)

    def listing(self, **fields):
        """The names and handles, from all pages."""
        found, token = [], ""
        while True:
            page = self.ask("List", page_token=token, **fields)
            found += [info.ref.name or info.ref.handle for info in page.tensors]
            if not (token := page.next_page_token):
                return found

    def used(self, device="cpu"):
        return self.device(device).memory_used


@contextmanager
def tidy_user(address):
    """Frees all that it can see at the end, and checks that the daemon then holds nothing."""
    with User(address) as user:
        yield user
        user.free(*user.listing())
        user.ask("CloseSession")
        user.assert_settled()


def memfd(size, seals=SIZE_SEALS, flags=0):
    fd = os.memfd_create("test", os.MFD_ALLOW_SEALING | flags)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
    return os.fdopen(fd, "r+b", buffering=0)


def connect_for_sharing(address):
    link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    link.settimeout(30)
    link.connect(address.removeprefix("unix:") + ".shm")
    return link


def offer(address, text, *files):
    """Sends one packet to the shared-memory socket. Gives the connection and the answer."""
    link = connect_for_sharing(address)
    socket.send_fds(link, [text.encode()], [file.fileno() for file in files])
    return link, link.recv(2048).decode()


class Region:
    """Shared memory that the daemon has taken. Its bytes are in `array`."""

    def __init__(self, user, size):
        with memfd(size) as file:
            self.link, answer = offer(user.address, user.packet(), file)
            self.memory = mmap.mmap(file.fileno(), size)
        assert answer.startswith("ok "), answer
        self.id = int(answer[3:])
        self.array = np.frombuffer(self.memory, np.uint8)

    def part(self, offset, length):
        return {"region": self.id, "offset": offset, "length": length}
