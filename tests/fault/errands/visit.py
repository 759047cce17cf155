"""What an errand is, and what it is given."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

import grpc
import numpy as np
from fault.member import COMPUTE, Member
from harness.programs import program

CODES = {code.value[0]: code.name for code in grpc.StatusCode}
SMALL = np.arange(12, dtype=np.int32).reshape(3, 4)
# Past what is pooled, and past what is computed at once. The second is for the thread pool.
MEDIUM = np.arange(20_000, dtype=np.int32)
LARGE = np.arange(600_000, dtype=np.int32)


@dataclass
class Visit:
    member: Member
    device: str = "cpu"
    attempt: Callable = lambda request: request()
    names: list = field(default_factory=list)

    def name(self):
        self.names.append(secrets.token_hex(8))
        return self.names[-1]

    def ask(self, method, /, **fields):
        return self.attempt(lambda: self.member.ask(method, **fields))

    def run(self, *arguments, **fields):
        return self.ask("Run", **program(*arguments, device=self.device, **fields))

    def __enter__(self):
        self.member.session = secrets.token_hex(16)
        self.member.ask("OpenSession", lease_seconds=60, device=self.device)
        return self

    def __exit__(self, *_):
        self.member.ask("CloseSession")
        if self.names:
            self.member.session = ""
            self.member.free(*self.names, missing_ok=True)


@dataclass
class Errand:
    run: Callable
    paths: list
    gpu: bool  # It takes another way on a GPU.
    local: bool  # It needs the Unix socket.
    admin: bool


ERRANDS = {}


def errand(*methods, gpu=False, local=False, admin=False):
    def add(function):
        paths = [each if "/" in each else f"/{COMPUTE.full_name}/{each}" for each in methods]
        ERRANDS[function.__name__] = Errand(function, paths, gpu, local, admin)
        return function

    return add


def same(got, expected):
    assert got.dtype == expected.dtype and np.array_equal(got, expected), "a wrong answer"
