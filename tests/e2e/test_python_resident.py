"""Resident tensors from Python: names, devices, and sizes that no message holds."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import tensord
from harness.daemon import Daemon
from harness.puppet import Puppet
from harness.stock import MIB
from harness.watch import Calls, failure, resident, wait_for_resident
from tensord._channel import Channel

BLOCK = np.arange(60_000, dtype=np.float32).reshape(3, 50, 400)
TERABYTES = np.broadcast_to(0, (2**20, 2**20))
LAYOUTS = {
    "row-major": BLOCK,
    "transposed": BLOCK.T,
    "long rows, reversed": BLOCK.reshape(2, -1)[:, ::-1],
    "big-endian": BLOCK.astype(">i8"),
    "bf16": BLOCK.astype(ml_dtypes.bfloat16)[::2],
    "broadcast": np.broadcast_to(True, (7, 9001)),
    "rank 0": np.array(7, "u2"),
    "empty": np.empty((3, 0)),
}


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--device", "cpu", "--max-message", "4K", "--memory", "64M") as running:
        yield running


@pytest.mark.parametrize("array", LAYOUTS.values(), ids=LAYOUTS)
def test_an_array_comes_back_equal(td, array):
    x = td.put(array)
    got = x.numpy()
    assert (x.dtype, x.shape, x.resident_on) == (got.dtype, array.shape, "cpu")
    assert got.dtype.name == array.dtype.name and np.array_equal(got, array)
    assert got.flags.owndata and got.flags.writeable and got.flags.c_contiguous


def test_a_transfer_makes_no_whole_copy():
    array = np.ones((4096, 2048), np.float32).T
    with Daemon("--device", "cpu") as daemon, tensord.connect(daemon.address) as td:
        td.put(0)
        tracemalloc.start()
        try:
            x = td.put(array)
            up = tracemalloc.get_traced_memory()[1]
            x.numpy()
            down = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert up < 8 * MIB and down < array.nbytes + 8 * MIB


def test_names_outlive_their_client_and_a_ref_keeps_its_value(td, daemon):
    with tensord.connect(daemon.address) as other:
        other.put([1, 2], name="w é")
        other.put(other.op("mul", BLOCK, 2), "twice")
    assert np.array_equal(td.get("twice"), BLOCK * 2)
    assert td.ls() == [
        tensord.TensorInfo("twice", 0, BLOCK.dtype, BLOCK.shape, "cpu", BLOCK.nbytes),
        tensord.TensorInfo("w é", 0, np.dtype("i8"), (2,), "cpu", 16),
    ]
    assert td.status().sessions == 0

    old = td.ref("w é")
    td.put(old * 10, name="w é")
    assert [each.tolist() for each in td.get("w é", old + 1)] == [[10, 20], [2, 3]]
    assert [(each.name, bool(each.handle)) for each in td.ls()[1:]] == [("w é", False), ("", True)]
    assert [each.name for each in td.ls("tw")] == ["twice"]

    assert failure(lambda: td.rm("twice", "absent"), "absent") == ("NOT_FOUND", "UNKNOWN_TENSOR")
    assert len(td.ls()) == 3
    td.rm("twice", "absent", "w é", missing_ok=True)
    for method in (td.get, td.ref):
        assert failure(lambda method=method: method("twice"), "twice")[0] == "NOT_FOUND"
    td.rm(old)
    assert resident(daemon.address) == (0, 0)
    assert failure((old + 1).numpy, "removed") == ("NOT_FOUND", "UNKNOWN_TENSOR")


def test_ls_reads_every_page(td):
    arrays = [td.put(index) for index in range(300)]
    assert len({each.handle for each in td.ls()}) == len(arrays)
    del arrays
    assert td.ls() == []


@pytest.mark.parametrize(
    ("work", "code", "cause"),
    [
        (lambda td: td.put(BLOCK, name="a/b"), "INVALID_ARGUMENT", "/"),
        (lambda td: td.put(1, name=""), "INVALID_ARGUMENT", "must not be empty"),
        (lambda td: td.put(1, name="\udc80"), "INVALID_ARGUMENT", "surrogate"),
        (lambda td: td.put(np.clongdouble(1j)), "INVALID_ARGUMENT", "complex256"),
        (lambda td: td.put(BLOCK, device="cuda"), "FAILED_PRECONDITION", "cuda"),
        (lambda td: td.put(TERABYTES), "RESOURCE_EXHAUSTED", "limit"),
        (lambda td: td.call("relu", TERABYTES), "RESOURCE_EXHAUSTED", "limit"),
        (lambda td: td.get(BLOCK), "INVALID_ARGUMENT", "got ndarray"),
        (lambda td: td.ref(7), "INVALID_ARGUMENT", "expected a string"),
    ],
)
def test_bad_input_leaves_nothing(td, work, code, cause):
    assert failure(lambda: work(td), cause)[0] == code
    assert td.ls() == []


def test_call_goes_in_chunks_and_leaves_nothing(td, daemon, monkeypatch):
    column, row = np.arange(100.0)[:, None], np.arange(50.0)
    assert np.array_equal(td.call("add", column, row), column + row)  # Only the result is large.
    calls = Calls(monkeypatch)
    assert td.call("max", BLOCK, np.array([0, 1, 2])) == BLOCK.max()
    assert calls.take() == ["Put", "Run", "Free"]
    assert np.array_equal(td.call("sub", BLOCK, BLOCK[::-1], timeout=60), BLOCK - BLOCK[::-1])
    assert resident(daemon.address) == (0, 0)

    x = td.put(BLOCK)
    assert np.array_equal(td.call("maximum", x * 2, BLOCK + 9), np.maximum(BLOCK * 2, BLOCK + 9))
    assert resident(daemon.address)[0] == 1 and np.array_equal(x, BLOCK)


def test_a_call_that_fails_leaves_nothing(td, daemon, monkeypatch):
    whole = BLOCK.astype(np.int32)
    with pytest.raises(tensord.Error, match="zero") as held:
        td.call("div", whole, whole.copy())
    assert resident(daemon.address) == (0, 0) and held.value.reason == "ARITHMETIC"
    too_wide = (np.ones((4096, 1)), np.ones(4096))
    assert failure(lambda: td.call("add", *too_wide), "limit")[1] == "TOO_LARGE"
    assert resident(daemon.address) == (0, 0)
    calls = Calls(monkeypatch)
    failure(lambda: td.call("add", BLOCK, BLOCK.T), "do not broadcast")
    assert calls.take() == []


@pytest.mark.parametrize("method", ["put", "send", "get"])
def test_ctrl_c_at_each_stage_of_a_call_leaves_nothing(td, daemon, monkeypatch, method):
    td.put(0)
    original = getattr(Channel, method)

    def interrupted(channel, first, *rest, **options):
        reply = original(channel, first, *rest, **options)
        if method != "send" or first == "Run":
            raise KeyboardInterrupt  # The daemon has acted, and the client never learns of it.
        return reply

    monkeypatch.setattr(Channel, method, interrupted)
    with pytest.raises(KeyboardInterrupt) as held:
        td.call("relu", BLOCK)
    assert resident(daemon.address) == (0, 0) and held.traceback


def test_an_expression_over_the_limit_of_a_message_runs_in_parts(td, daemon):
    row = np.arange(50)
    x, wanted = td.put(row), row
    first = x * 3
    for step in range(200):
        x, wanted = x + row * step - first, wanted + row * step - row * 3
    results = td.get(x, *(x + k for k in range(40)))
    assert np.array_equal(results, [wanted, *(wanted + k for k in range(40))])
    del x, first
    wait_for_resident(daemon.address, 0)


def test_devices(tmp_path):
    with Puppet(tmp_path).serving() as (daemon, _):
        with tensord.connect(daemon.address, device="cuda:1") as td:
            x, y = td.put(BLOCK), td.put(1, device="cpu")
            assert (x.device, x.resident_on, y.device) == ("cuda:1", "cuda:1", "cpu")
            assert [each.plan().device for each in (x + y, y + x)] == ["cuda:1", "cpu"]

        with tensord.connect(daemon.address) as td:
            x = td.put(BLOCK, name="w")
            assert x.device == "auto" and x.resident_on.startswith("cuda:")
            y = (x.to_device("cpu") + 1).keep()
            assert (y.resident_on, (y * BLOCK).keep().resident_on) == ("cpu", "cpu")
            td.move(y, "cuda:1")
            td.move("w", "cpu")
            assert (y.device, y.resident_on, td.ls("w")[0].device) == ("cuda:1", "cuda:1", "cpu")
            assert (y * 2).plan().device == "cuda:1"
            assert np.array_equal((y - td.ref("w")).numpy(device="cpu"), np.ones_like(BLOCK))
            assert failure(lambda: td.move(y, "cuda:9"))[1] == "NO_DEVICE"
