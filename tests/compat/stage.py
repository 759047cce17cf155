"""Today's daemon, started on a copy of a release's config, state, models and plugin."""

import contextlib
import functools
import http.client
import shutil
import ssl
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
from compat.tools import compile_c, run
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from harness.daemon import TENSORCTL, Daemon

RELEASES = sorted(
    (Path(__file__).parent / "releases").iterdir(),
    key=lambda folder: [int(part) for part in folder.name.split(".")],
)


class Stage:
    """The connections have TLS and a client's certificate. `outputs` gathers the JSON seen."""

    def __init__(self, folder: Path, daemon: Daemon) -> None:
        self.folder, self.daemon = folder, daemon
        self.outputs: list[tuple[str, Any]] = []
        ca, key, cert = (folder / name for name in ("ca.pem", "me.key", "me.pem"))
        credentials = grpc.ssl_channel_credentials(*map(Path.read_bytes, (ca, key, cert)))
        options = [("grpc.enable_http_proxy", 0)]
        self.channel = grpc.secure_channel(daemon.address, credentials, options)
        context = ssl.create_default_context(cafile=ca)
        context.load_cert_chain(cert, key)
        self.http = http.client.HTTPSConnection(daemon.http, timeout=60, context=context)

    def token(self, tenant: str) -> str:
        """Empty for `nobody`."""
        return "" if tenant == "nobody" else (self.folder / f"{tenant}.token").read_text().strip()

    def environment(self, tenant: str = "ann") -> dict[str, str]:
        files = {"CA": "ca.pem", "CERT": "me.pem", "KEY": "me.key"}
        values = {name: str(self.folder / file) for name, file in files.items()}
        values |= {"ADDR": self.daemon.address, "TOKEN": self.token(tenant)}
        return {f"TENSORD_{name}": value for name, value in values.items()}

    def _reflect(self, **question: str) -> Any:
        stub = reflection_pb2_grpc.ServerReflectionStub(self.channel)
        request = reflection_pb2.ServerReflectionRequest(**question)
        metadata = [("authorization", f"Bearer {self.token('ann')}")]
        (answer,) = stub.ServerReflectionInfo(iter([request]), metadata=metadata, timeout=60)
        return answer

    @functools.cached_property
    def files(self) -> list[FileDescriptorProto]:
        """The .proto files of the services that the daemon says it has."""
        services = self._reflect(list_services="").list_services_response.service
        answers = [self._reflect(file_containing_symbol=each.name) for each in services]
        found = {file for a in answers for file in a.file_descriptor_response.file_descriptor_proto}
        return sorted(map(FileDescriptorProto.FromString, found), key=lambda file: file.name)

    @functools.cached_property
    def _pool(self) -> descriptor_pool.DescriptorPool:
        pool = descriptor_pool.DescriptorPool()
        for file in self.files:
            pool.Add(file)
        return pool

    def types(self, method: str) -> list[Any]:
        """The classes of a method's request and reply."""
        found = self._pool.FindMethodByName(method.replace("/", "."))
        return [message_factory.GetMessageClass(t) for t in (found.input_type, found.output_type)]


@contextlib.contextmanager
def staged(release: Path) -> Iterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="tensord-") as name:
        folder = Path(shutil.copytree(release, name, dirs_exist_ok=True))
        compile_c("-shared", "-fPIC", release / "plugin.c", "-o", folder / "plugin.so")
        # Certificates expire, so none is kept.
        run(TENSORCTL, "cert", "localhost", cwd=folder)
        run(TENSORCTL, "cert", "--client", "me", cwd=folder)
        with Daemon("--config", folder / "tensord.yaml", listen=None) as daemon:
            stage = Stage(folder, daemon)
            with stage.channel, contextlib.closing(stage.http):
                yield stage
