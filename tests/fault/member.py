"""One tenant's client, of stock grpcio, and what the daemon's process holds."""

import os
import secrets
import ssl
import urllib.error
import urllib.request
from pathlib import Path

import grpc
from harness import models
from harness.programs import Runner
from harness.stock import pb

COMPUTE = pb.CallRequest.DESCRIPTOR.file.services_by_name["Compute"]
TIMEOUT = 60


class Refused(Exception):
    """A failure as (code, reason, message), however it travelled."""


def refusal_of(error):
    if isinstance(error, Refused):
        return error.args
    reason = dict(error.trailing_metadata() or ()).get("tensord-reason")
    return error.code().name, reason, error.details()


class Member(Runner):
    """`called` collects the methods and routes that it uses. Without `ca` it speaks plain text."""

    def __init__(self, address, token, *, ca=None, http=None):
        options = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", 0),
        ]
        if ca and not address.startswith("unix:"):
            trust = grpc.ssl_channel_credentials(Path(ca).read_bytes())
            self.channel = grpc.secure_channel(address, trust, options)
        else:
            self.channel = grpc.insecure_channel(address, options)
        self.address, self.token, self.called = address, token, set()
        self.session = secrets.token_hex(16)
        self._site = f"{'https' if ca else 'http'}://{http}"
        handlers = [urllib.request.ProxyHandler({})]
        if ca:
            context = ssl.create_default_context(cafile=ca)
            handlers.append(urllib.request.HTTPSHandler(context=context))
        self._browser = urllib.request.build_opener(*handlers)

    def stub(self, kind, path, *codecs):
        self.called.add(path)
        return getattr(self.channel, kind)(path, *codecs)

    def _invoke(self, kind, method):
        described = COMPUTE.methods_by_name[method]
        return self.stub(
            kind,
            f"/{COMPUTE.full_name}/{method}",
            lambda fields: getattr(pb, described.input_type.name)(**fields).SerializeToString(),
            getattr(pb, described.output_type.name).FromString,
        )

    def _options(self):
        metadata = [("authorization", f"Bearer {self.token}")]
        metadata += [("tensord-session", self.session)] * bool(self.session)
        return {"timeout": TIMEOUT, "metadata": metadata}

    def begin(self, kind, method, request, **options):
        """Starts any call, and gives what can cancel it."""
        stub = self._invoke(kind, method)
        start = stub.future if kind.endswith("unary") else stub
        return start(request, **{**self._options(), **options})

    def raw(self, kind, path, request):
        return self.stub(kind, path)(request, **self._options())

    def ask_models(self, method, request=None, **fields):
        """A call of the Open Inference Protocol."""
        request = request or getattr(models.pb, method + "Request")(**fields)
        answer = self.raw("unary_unary", models.SERVICE + method, request.SerializeToString())
        return getattr(models.pb, method + "Response").FromString(answer)

    def begin_inference(self, request, **options):
        decode = models.pb.ModelInferResponse.FromString
        stub = self.stub("unary_unary", models.SERVICE + "ModelInfer", None, decode)
        return stub.future(request.SerializeToString(), **{**self._options(), **options})

    def status(self):
        return self.ask("Status")

    def fetch(self, route, body=None):
        self.called.add(route)
        headers = {"Authorization": f"Bearer {self.token}"}
        try:
            with self._browser.open(
                urllib.request.Request(self._site + route, body, headers), timeout=TIMEOUT
            ) as page:
                return page.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                reason = error.headers["Tensord-Reason"]
                raise Refused(f"HTTP {error.code}", reason, error.read().decode()) from None
        except (ConnectionError, urllib.error.URLError) as error:
            # urllib wraps what it meets while it sends.
            if not isinstance(getattr(error, "reason", error), ConnectionError):
                raise
            raise Refused("HUNG_UP", None, str(error)) from None


def charges(status):
    """Every account in a StatusReply that is not at zero."""
    accounts = {"sessions": status.sessions}
    for owner in (status, *status.tenants):
        name = getattr(owner, "name", "all")
        for device in owner.devices:
            for field in ("memory_used", "queued", "running", "resident_tensors", "resident_bytes"):
                accounts[f"{field} of {name} on {device.name}"] = getattr(device, field)
    for tenant in status.tenants:
        accounts[f"sessions of {tenant.name}"] = tenant.sessions
        accounts[f"durable_bytes of {tenant.name}"] = tenant.durable_bytes
    return {name: amount for name, amount in accounts.items() if amount}


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))
