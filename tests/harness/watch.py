"""Watches the Python client from outside: the calls that it makes, and what it leaves behind."""

import threading
from collections import namedtuple

import pytest
import tensord
from tensord._channel import Channel

from harness.stock import pb, wait_until

Sent = namedtuple("Sent", "method message")


class Calls:
    """The calls of every client in this process, apart from their background threads'."""

    def __init__(self, monkeypatch):
        self.sent = []
        request, put, get = Channel.send, Channel.put, Channel.get

        def noting(original, describe):
            def method(channel, *arguments, **options):
                if threading.current_thread().name != "tensord":
                    self.sent.append(Sent(*describe(*arguments)))
                return original(channel, *arguments, **options)

            return method

        monkeypatch.setattr(Channel, "send", noting(request, lambda name, m, *_: (name, m)))
        monkeypatch.setattr(
            Channel, "send_async", noting(Channel.send_async, lambda *sent: sent[:2])
        )
        monkeypatch.setattr(Channel, "put", noting(put, lambda *_: ("Put", None)))
        monkeypatch.setattr(Channel, "get", noting(get, lambda m, *_: ("Get", m)))

    def times_run(self, op):
        """How many nodes of this op the programs since the last take() had."""
        programs = [pb.RunRequest.FromString(m) for method, m in self.sent if method == "Run"]
        return sum(node.op == op for program in programs for node in program.nodes)

    def take(self):
        """The names of the calls since the last time."""
        methods = [each.method for each in self.sent]
        self.sent.clear()
        return methods


def resident(address):
    """The number of resident tensors and their bytes, as another client sees them."""
    with tensord.connect(address) as onlooker:
        devices = onlooker.status().devices
    return sum(d.resident_tensors for d in devices), sum(d.resident_bytes for d in devices)


def wait_for_resident(address, count):
    wait_until(lambda: resident(address)[0] == count, f"{count} resident tensors")


def failure(work, match=None):
    """The code and the reason of the error that work must raise."""
    with pytest.raises(tensord.Error, match=match) as caught:
        work()
    return caught.value.code, caught.value.reason
