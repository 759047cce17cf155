"""Host memory that really runs out, under the limits of `ulimit -v` and `ulimit -d`."""

import contextlib
import resource

import grpc
import numpy as np
import pytest
from fault.member import refusal_of
from harness.daemon import TENSORD, Daemon
from harness.marks import plain_build_only
from harness.programs import Runner, at, keep, node
from harness.stock import MIB, process_mib

pytestmark = plain_build_only
FLAGS = "--device", "cpu", "--threads", 2
NO_MEMORY = "RESOURCE_EXHAUSTED", "OUT_OF_MEMORY"


def fill(user, kib):
    """Keeps results of this size until there is no room for one more. Gives their handles."""
    user.put(1, np.ones(4096, np.uint8))
    user.put(2, np.ones((kib // 4, 1), np.uint8))
    kept = []
    for count in (max(1, 2048 // kib), 1):
        with pytest.raises(grpc.RpcError) as caught:
            while len(kept) * kib < 1 << 20:
                handles = range(len(kept) + 3, len(kept) + 3 + count)
                nodes = [node("add", 1 + i, 0) for i in range(count)]
                outputs = [keep(2 + i, handle) for i, handle in enumerate(handles)]
                user.run([at(1), at(2)], *nodes, outputs=outputs)
                kept += handles
        assert refusal_of(caught.value)[:2] == NO_MEMORY
    assert kept and user.device().resident_tensors == len(kept) + 2
    return kept


def assert_recovers(user, kept):
    user.free(*kept)
    user.run([at(1), at(2)], node("add", 0, 1), outputs=[keep(2, 3)])
    assert user.value([at(3)], node("max", 0)) == 2
    user.assert_settled()


def limited(option, *flags):
    return Daemon(*FLAGS, *flags, program=["prlimit", f"--{option}={1024 * MIB}", TENSORD])


@pytest.mark.parametrize("option", ["as", "data"])
def test_by_default_tensors_leave_room_for_grpc(option):
    with limited(option) as daemon, Runner(daemon.address) as user:
        assert user.device().memory_limit == 256 * MIB
        kept = fill(user, 48)
        with pytest.raises(grpc.RpcError) as caught:
            user.call("sum", np.ones(32 * MIB, np.uint8))
        assert refusal_of(caught.value)[:2] == NO_MEMORY
        assert_recovers(user, kept)


def test_more_memory_than_there_is_earns_a_warning():
    with limited("as", "--memory", "2G") as daemon:
        assert "--memory is over the 512 MiB that this process can count on" in daemon.log()


@pytest.mark.parametrize("kib", [32 * 1024, 1024])
def test_a_mapping_that_the_system_refuses_fails_one_request(kib):
    daemon = Daemon(*FLAGS, "--memory", "8G")
    # gRPC may wait for ever at its exit for a thread that it could not start.
    with contextlib.ExitStack() as end, Runner(daemon.address) as user:
        end.enter_context(daemon.process)
        end.callback(daemon.process.kill)
        limit = int(process_mib(daemon.process.pid, "VmSize") + 100) * MIB
        resource.prlimit(daemon.process.pid, resource.RLIMIT_AS, (limit, limit))
        assert_recovers(user, fill(user, kib))
        assert "could not allocate" in daemon.log()
