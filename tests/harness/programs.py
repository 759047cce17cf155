"""Programs and streams of them, through stock grpcio and protobuf alone."""

import queue

import numpy as np

from harness.resident import User, ref
from harness.stock import array_of, pb, tensor

STREAM = "/tensord.v1.Compute/Stream"


def _number(value):
    kinds = {bool: "bool_value", int: "int_value", float: "float_value", str: "string_value"}
    if isinstance(value, list):
        return {"list_value": {"items": [_number(item) for item in value]}}
    return {kinds[type(value)]: value}


def _operand(value):
    if isinstance(value, np.ndarray):
        return tensor(value)
    return value if isinstance(value, dict) else {"scalar": _number(value)}


def at(key):
    """A resident operand."""
    return {"resident": ref(key)}


def keep(value, key):
    return {"value": value, "keep": ref(key)}


def node(op, *inputs, **attrs):
    return {"op": op, "inputs": inputs, "attrs": {k: _number(v) for k, v in attrs.items()}}


def program(inputs, *nodes, outputs=None, **fields):
    """A RunRequest's dict. An input is an array, a number or an Operand's dict, and an output a
    value or an Output's dict. Without outputs, the last value comes back."""
    if outputs is None:
        outputs = [len(inputs) + len(nodes) - 1]
    return {
        "inputs": [_operand(value) for value in inputs],
        "nodes": nodes,
        "outputs": [each if isinstance(each, dict) else {"value": each} for each in outputs],
        **fields,
    }


def counting(start, steps, **fields):
    """Adds 1 to start, in so many nodes."""
    return program([1, start], *(node("add", 1 + i, 0) for i in range(steps)), **fields)


def results(reply):
    return [array_of(output) for output in reply.outputs]


class Pipe:
    """A Stream that a test feeds request by request. Ids count from 1."""

    def __init__(self, runner, **options):
        self._queue = queue.SimpleQueue()
        self._sent = 0
        self.call = runner.stream(iter(self._queue.get, None), **options)
        self.call.add_done_callback(lambda _: self._queue.put(None))

    def send(self, *programs):
        for each in programs:
            self._sent += 1
            self._queue.put(each if isinstance(each, bytes) else {"id": self._sent, "run": each})

    def has_sent_all(self):
        return self._queue.empty()

    def take(self):
        return next(self.call)

    def end(self):
        """Gives the replies that are left."""
        self._queue.put(None)
        return list(self.call)


class Runner(User):
    def run(self, *arguments, **fields):
        return self.ask("Run", **program(*arguments, **fields))

    def value(self, *arguments, **fields):
        (result,) = results(self.run(*arguments, **fields))
        return result

    def stream(self, requests, timeout=60):
        """A request is a StreamRequest's dict, or its bytes."""

        def encode(each):
            return each if isinstance(each, bytes) else pb.StreamRequest(**each).SerializeToString()

        method = self.channel.stream_stream(STREAM, encode, pb.StreamReply.FromString)
        return method(requests, **{**self._options(), "timeout": timeout})

    def state(self):
        """What a refused program must leave as it was."""
        return self.listing(), [device.memory_used for device in self.status().devices]

    def assert_settled(self):
        """Ends the session first. Named tensors must have been freed."""
        self.ask("CloseSession")
        super().assert_settled()
