"""Stock clients that show a token or a certificate, and calls whose bodies come late or never."""

import queue

import grpc

from harness.programs import Runner
from harness.stock import pb


class Guest(Runner):
    """A session of the tenant whose metadata this is."""

    def __init__(self, address, metadata):
        self.metadata = list(metadata)
        super().__init__(address)

    def _options(self):
        options = super()._options()
        return {**options, "metadata": [*options["metadata"], *self.metadata]}

    def status(self):
        method = self.method("/tensord.v1.Compute/Status")
        return pb.StatusReply.FromString(method(b"", **self._options()))


def secure_channel(address, ca, identity=None):
    """A connection of its own. `ca` is a path, and `identity` a certificate's and its key's."""
    certificate, key = (path.read_bytes() for path in identity) if identity else (None, None)
    credentials = grpc.ssl_channel_credentials(ca.read_bytes(), key, certificate)
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    return grpc.secure_channel(address, credentials, options)


class OpenCall:
    """A call of any kind that has sent its headers. `send` takes bytes, or None to end them."""

    def __init__(self, channel, path, metadata=()):
        requests = queue.SimpleQueue()
        self.send = requests.put
        method = channel.stream_stream(path)
        self.replies = method(iter(requests.get, None), metadata=metadata, timeout=60)
        self.replies.add_done_callback(lambda _: requests.put(None))
