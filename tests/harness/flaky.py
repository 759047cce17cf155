"""A relay in front of a real daemon, which fails the calls that a test tells it to."""

import collections
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from harness.stock import pb

UNAVAILABLE = grpc.StatusCode.UNAVAILABLE
NO_LIMIT = [("grpc.max_receive_message_length", -1)]


def is_chore(method, requests):
    """A client frees the handles that it has collected whenever it likes."""
    if method != "Free" or not requests:
        return False
    request = pb.FreeRequest.FromString(requests[0])
    return request.missing_ok and all(each.handle for each in request.tensors)


class Flaky(grpc.GenericRpcHandler):
    """After fail("Put", "DRAINING", "lose") the next two Puts fail so, and later ones pass.

    A reason refuses the call as the daemon would. The others end it as a broken link does: "drop"
    before the daemon has it, "lose" after it has answered, and "cut" after its first reply. A last
    "always" repeats the ways before it for longer than a client retries. Chores pass uncounted.
    """

    def __init__(self, address):
        self.tries = collections.Counter()
        self.failed = threading.Event()
        self.meanwhile = lambda: None  # Runs before a reply is lost.
        self._plans = collections.defaultdict(list)
        self._channel = grpc.insecure_channel(address, NO_LIMIT)
        self._pool = ThreadPoolExecutor(8)
        self._server = grpc.server(self._pool, [self], options=NO_LIMIT)
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def fail(self, method, *ways):
        self._plans[method] = list(ways[:-1] * 100 if "always" in ways else ways)
        self.tries[method] = 0
        self.failed.clear()

    def service(self, details):
        return grpc.stream_stream_rpc_method_handler(
            lambda requests, context: self._handle(details.method, list(requests), context)
        )

    def _handle(self, path, requests, context):
        method = path.rpartition("/")[2]
        if is_chore(method, requests):
            yield from self._forward(path, requests, context, "pass")
            return
        self.tries[method] += 1
        way = self._plans[method].pop(0) if self._plans[method] else "pass"
        if way.isupper():
            context.set_trailing_metadata([("tensord-reason", way)])
            full = way in ("QUEUE_FULL", "QUOTA", "OUT_OF_MEMORY", "DISK")
            self.failed.set()
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED if full else UNAVAILABLE, "refused")
        replies = [] if way == "drop" else self._forward(path, requests, context, way)
        yield from {"pass": replies, "cut": replies[:1]}.get(way, [])
        if way != "pass":
            self.meanwhile()
            context.abort(UNAVAILABLE, "Socket closed")

    def _forward(self, path, requests, context, way):
        headers = [each for each in context.invocation_metadata() if each[0] != "user-agent"]
        try:
            return list(self._channel.stream_stream(path)(iter(requests), metadata=headers))
        except grpc.RpcError as error:
            if way == "pass":
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())
            return []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()
        self._pool.shutdown()
        self._channel.close()
