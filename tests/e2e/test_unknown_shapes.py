"""Results whose shape depends on the data, on each way out of the daemon and in each client."""

import numpy as np
import pytest
import tensord
from harness.daemon import BUILD, Daemon
from harness.programs import Pipe, at, keep, node, program, results
from harness.resident import ENTRY, Region, failure
from harness.stock import MIB, tensor
from harness.tensorctl import Tensorctl
from harness.watch import Calls

STANDIN = BUILD / "lib" / "tensord" / "libtensord_cuda_standin.so"
X = np.array([[0, 5, 0], [7, 0, 5]], "i4")
PLACES = [[0, 1, 1], [1, 0, 2]]
# The bound of its nonzero is over a message.
SPARSE = np.arange(400_000) % 1000 == 0


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    listen = f"unix:{tmp_path_factory.mktemp('shapes')}/s"
    env = {"TENSORD_CUDA_MODULE": str(STANDIN)} if STANDIN.exists() else {}
    flags = ("--listen", listen, "--max-message", "2MiB", "--memory", "64MiB")
    with Daemon(*flags, env=env, timeout=300) as daemon:
        yield daemon.address


@pytest.fixture(params=["cpu", "cuda:0"])
def device(request, user):
    if request.param not in [each.name for each in user.status().devices]:
        pytest.skip("the CUDA module was not built")
    return request.param


@pytest.fixture(scope="module")
def td(address):
    with tensord.connect(address, device="cpu") as client:
        yield client


@pytest.fixture
def ctl(address, tmp_path):
    return Tensorctl(address, tmp_path)


def into(value, region, offset, length):
    return {"value": value, "into": region.part(offset, length)}


def test_one_result_goes_every_way_with_its_true_shape(user, device):
    region = Region(user, MIB)
    outputs = [1, keep(1, 1), into(1, region, 0, 96), into(1, region, 128, 96), 0]
    reply = user.run([X], node("nonzero", 0), outputs=outputs, device=device)
    assert [list(each.shape) for each in reply.outputs] == [[2, 3]] * 5
    assert not any(each.unknown_axes for each in reply.outputs)
    want = np.array(PLACES).tobytes()
    assert reply.outputs[0].data == user.get(1).tobytes() == want
    assert region.array[:256].tobytes() == (want + bytes(80)) * 2
    call = {"op": "nonzero", "inputs": [tensor(X)], "device": device}
    assert user.ask("Call", **call, as_values=True).outputs[0].int_values == [0, 1, 1, 1, 0, 2]
    *_, message = failure(user.ask, "Call", **call, into=region.part(0, 48))
    assert "needs 96 bytes of shared memory" in message


@pytest.mark.parametrize("count", [0, 3, 4096])
def test_a_kept_result_is_charged_for_its_true_size(user, device, count):
    x = np.arange(4096)
    before = user.used(device)
    user.run([x, x < count], node("compress", 0, 1), outputs=[keep(2, 1)], device=device)
    assert np.array_equal(user.get(1), x[:count])
    assert user.used(device) - before == 8 * count + ENTRY * (device == "cpu")


def test_results_with_no_bytes_still_have_their_shape(user, device):
    region = Region(user, MIB)
    inputs = [np.zeros((3, 0), "f4"), np.array([True, False, True])]
    nodes = [node("compress", 0, 1), node("nonzero", 0), node("unique_values", 0)]
    outputs = [2, keep(2, 1), into(2, region, 0, 0), 3, keep(4, 2)]
    reply = user.run(inputs, *nodes, outputs=outputs, device=device)
    assert [list(each.shape) for each in reply.outputs] == [[2, 0]] * 4 + [[0]]
    assert user.get(1).shape == (2, 0)


@pytest.mark.parametrize("outputs", [[2], [1]])
def test_no_node_may_read_it(user, outputs):
    request = program([X], node("unique_values", 0), node("sum", 1), outputs=outputs)
    code, _, message = failure(user.ask, "Run", **request)
    assert code == "INVALID_ARGUMENT"
    assert message.startswith("node 1: sum: it reads the result of unique_values, whose shape")


def test_the_next_program_of_a_stream_may_and_a_retry_takes_effect_once(user):
    first = program([X], node("unique_values", 0), outputs=[keep(1, 1)], device="cpu")
    pipe = Pipe(user)
    pipe.send(first, program([at(1)], node("sum", 0)), first)
    kept, total, again = pipe.end()
    assert kept.reply.outputs[0].shape == [3]
    assert results(total.reply) == [12]
    assert again.error.reason == "HANDLE_IN_USE"
    assert user.used() == 12 + ENTRY


def test_only_the_true_size_must_fit_in_a_message(user):
    assert user.value([SPARSE], node("nonzero", 0), device="cpu").shape == (1, 400)
    before = user.state()
    request = program([~SPARSE], node("nonzero", 0), outputs=[keep(0, 1), 1], device="cpu")
    _, reason, message = failure(user.ask, "Run", **request)
    assert reason == "TOO_LARGE" and "i64[1,399600]" in message
    assert user.state() == before


def test_a_result_over_a_message_leaves_shared_memory_as_it_was(user, device):
    region = Region(user, MIB)
    nodes = node("nonzero", 0), node("nonzero", 1), node("add", 1, 1)
    outputs = [into(3, region, 0, 96), into(4, region, 128, 24), 2]
    request = program([~SPARSE, X], *nodes, outputs=outputs, device=device)
    assert failure(user.ask, "Run", **request)[1] == "TOO_LARGE"
    assert not region.array.any()


@pytest.mark.parametrize("op", ["unique_values", "sort"])
def test_the_largest_bound_is_refused_for_its_memory(user, device, op):
    nodes = node("broadcast_to", 0, shape=[2**63 - 1]), node(op, 1)
    request = program([np.array(1, "u1")], *nodes, outputs=[keep(2, 1)], device=device)
    assert failure(user.ask, "Run", **request)[0] == "RESOURCE_EXHAUSTED"
    assert user.ask("Run", **request, dry_run=True).peak_bytes == 2**64 - 1


def test_a_result_with_no_room_for_its_copy_leaves_nothing(user):
    def request(truth):
        nodes = node("broadcast_to", 0, shape=[5_000_000]), node("nonzero", 1)
        return program([np.array(truth)], *nodes, outputs=[keep(0, 1), keep(2, 2)], device="cpu")

    before = user.state()
    assert failure(user.ask, "Run", **request(True))[:2] == ("RESOURCE_EXHAUSTED", "OUT_OF_MEMORY")
    assert user.state() == before
    assert user.ask("Run", **request(False)).outputs[1].shape == [1, 0]


def test_a_dry_run_and_the_registry_give_the_bound(td, user):
    trial = td.call("nonzero", X, dry_run=True)
    assert (trial.shape, trial.unknown_axes) == ((2, 6), ((1,),))
    assert td.call("abs", X, dry_run=True).unknown_axes == ((),)
    unknown = {op.name: op.unknown_axes for op in td.ops() if op.unknown_axes or op.extent_bound}
    assert unknown == {"nonzero": (1,), "compress": (0,), "unique_values": (0,)}
    assert td.ops("compress")[0].extent_bound == "the count of mask's elements"
    marked = {"tensor": {**tensor(X)["tensor"], "unknown_axes": [0]}}
    assert "unknown_axes" in failure(user.ask, "Call", op="abs", inputs=[marked])[2]


def test_python_computes_it_at_once_in_one_round_trip(td, monkeypatch):
    x = td.put(X)
    calls = Calls(monkeypatch)
    for limit, want in [(0, [6, 8, 6]), (5, [8]), (9, [])]:
        picked = td.op("compress", x + 1, x > limit)
        assert [name for name in calls.take() if name != "Free"] == ["Run"]
        assert picked.shape == (len(want),)
        assert (picked * 1).tolist() == want
        calls.take()


def test_python_calls_with_results_of_any_size(td):
    for mask in (SPARSE, ~SPARSE):
        for given in (mask, td.put(mask)):
            assert np.array_equal(td.call("nonzero", given)[0], np.flatnonzero(mask))


def test_tensorctl(ctl):
    x = f"i32:{X.tolist()}"
    assert ctl.json("run", "nonzero", x)["shape"] == [2, 3]
    assert ctl.json("eval", "compress(x * 2, x > 0)", f"x={x}")["values"] == [10, 14, 10]
    assert ctl("run", "nonzero", x, "--dry-run").startswith("i64 [2,<=6] on ")
    assert ctl.json("run", "nonzero", x, "--dry-run")["unknown_axes"] == [1]
    assert "axis 1 depends on the data" in ctl("ops", "nonzero")
    assert "can only end a program" in ctl.fails("eval", "nonzero(x) + 1", f"x={x}")
    report = ctl.json("bench", "compress", "--shape", "100", "--requests", "20", "--device", "cpu")
    assert report["requests"] == 20 and not report["errors"]
