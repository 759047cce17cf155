"""A stand-in daemon on loopback, built on stock stubs, that shows what a client really sends."""

import functools
import importlib.util
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import grpc
from grpc_tools import protoc

from harness.daemon import ROOT


@functools.cache
def stock_messages():
    """The module that protoc generates, which registers itself in protobuf's default pool."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = [f"-I{ROOT / 'proto'}", f"--python_out={folder}", "tensord/v1/compute.proto"]
        assert protoc.main(["protoc", *arguments]) == 0
        path = Path(folder, "tensord/v1/compute_pb2.py")
        spec = importlib.util.spec_from_file_location("compute_pb2", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


def make_certificate(folder, name):
    """Writes a self-signed certificate for loopback and gpubox.test. Gives its path and key's."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = "subjectAltName=IP:127.0.0.1,DNS:localhost,DNS:gpubox.test"
    details = ["-subj", f"/CN={name}", "-addext", names, "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *details], check=True, capture_output=True)
    return certificate, key


@dataclass
class Received:
    message: bytes
    headers: dict

    @property
    def call(self):
        return stock_messages().CallRequest.FromString(self.message)


def echo(message, _context):
    """Answers a Call with its tensor inputs, and Status and ListOps with an empty message."""
    messages = stock_messages()
    inputs = messages.CallRequest.FromString(message).inputs
    outputs = [operand.tensor for operand in inputs if operand.HasField("tensor")]
    return messages.CallReply(outputs=outputs).SerializeToString()


class Mock(grpc.GenericRpcHandler):
    """Records each request, and replies with answer(message, context)."""

    def __init__(self, answer=echo, address="127.0.0.1:0", tls=None):
        stock_messages()
        self.answer = answer
        self.received = []
        self._pool = ThreadPoolExecutor(4)
        options = [("grpc.max_receive_message_length", -1)]
        self._server = grpc.server(self._pool, [self], options=options)
        if tls:
            certificate, key = (path.read_bytes() for path in tls)
            credentials = grpc.ssl_server_credentials([(key, certificate)])
            self.port = self._server.add_secure_port(address, credentials)
        else:
            self.port = self._server.add_insecure_port(address)
        self.address = address if address.startswith("unix:") else f"127.0.0.1:{self.port}"
        self._server.start()

    def service(self, _details):
        return grpc.unary_unary_rpc_method_handler(self._handle)

    def _handle(self, message, context):
        self.received.append(Received(message, dict(context.invocation_metadata())))
        return self.answer(message, context)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()
        self._pool.shutdown()


class Stall:
    """An answer that waits until the client goes away."""

    def __init__(self):
        self.started = threading.Event()
        self.cancelled = threading.Event()

    def __call__(self, _message, context):
        ended = threading.Event()
        if context.add_callback(ended.set):
            self.started.set()
            if ended.wait(60):
                self.cancelled.set()
        return b""
