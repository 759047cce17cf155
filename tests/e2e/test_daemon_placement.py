"""Programs on GPUs: where they run, what is charged, and what happens while they run."""

import time
from contextlib import contextmanager

import numpy as np
import pytest
from harness.daemon import BUILD, Daemon
from harness.programs import Runner, at, keep, node, program, results
from harness.puppet import Puppet
from harness.resident import ENTRY, Region, failure
from harness.stock import MIB, wait_until

STANDIN = BUILD / "lib" / "tensord" / "libtensord_cuda_standin.so"
SMALL, LARGE = np.arange(50, dtype="i4"), np.arange(150, dtype="i4").reshape(3, 50)
ADD = node("add", 0, 1)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    if not STANDIN.exists():
        pytest.skip("the CUDA module was not built")
    env = {"TENSORD_CUDA_MODULE": str(STANDIN), "TENSORD_STANDIN_DEVICES": "2"}
    listen = f"unix:{tmp_path_factory.mktemp('gpu')}/s"
    with Daemon("--gpu-memory", "1MiB", "--listen", listen, env=env) as daemon:
        yield daemon.address


@pytest.mark.parametrize(
    ("small", "large", "named", "wanted"),
    [
        ("cpu", "cuda:1", "", "cuda:1"),
        ("cuda:0", "cpu", "", "cpu"),
        ("cuda:0", "cuda:1", "auto", "cuda:1"),
        ("cuda:1", "cpu", "cuda", "cuda:1"),
        ("cuda:1", "cuda:1", "cuda:0", "cuda:0"),
        ("cuda:0", "cuda:1", "cpu", "cpu"),
    ],
)
def test_a_program_runs_where_most_of_its_bytes_are(user, small, large, named, wanted):
    user.put(1, SMALL, device=small)
    user.put(2, LARGE, device=large)
    inputs = [at(1), at(2)]
    assert user.run(inputs, ADD, device=named, dry_run=True).device == wanted
    before = {name: user.used(name) for name in ("cpu", "cuda:0", "cuda:1")}
    assert user.run(inputs, ADD, outputs=[keep(2, 3)], device=named).device == wanted
    before["cpu"] += ENTRY
    before[wanted] += LARGE.nbytes
    assert {name: user.used(name) for name in before} == before
    assert [info.device for info in user.ask("List").tensors] == [small, large, wanted]
    np.testing.assert_array_equal(user.get(3), SMALL + LARGE)


def test_with_nothing_resident_only_a_kept_output_goes_to_the_sessions_device(user):
    for handle, device in enumerate(["cuda:1", "cuda:0", "cpu"], 1):
        user.ask("OpenSession", device=device)
        assert user.run([SMALL, LARGE], ADD).device == "cpu"
        assert user.run([SMALL, LARGE], ADD, outputs=[keep(2, handle)]).device == device


def test_without_a_session_a_kept_output_goes_where_a_put_would(address):
    with Runner(address, lease=None, session="") as user:
        assert user.run([SMALL, LARGE], ADD, outputs=[keep(2, "sum")]).device == "cuda:0"
        user.free("sum")


@pytest.mark.parametrize("op", ["add", "floor_div"])
def test_a_gpu_gives_the_bits_of_the_cpu_in_every_place(user, op):
    region = Region(user, 4096)
    region.array[:600] = LARGE.view("u1").ravel()
    source = {"tensor": {"dtype": "i32", "shape": [3, 50], "shared": region.part(0, 600)}}
    user.put(1, SMALL, device="cuda:0")
    outputs = [5, keep(5, 2), {"value": 4, "into": region.part(1024, 600)}]
    for number in (3, 7):
        nodes = [node("mul", 0, 1), node(op, 3, 2), node("sum", 4, axis=1)]
        reply = user.run([at(1), source, number], *nodes, outputs=outputs)
        wanted = (np.add if op == "add" else np.floor_divide)(SMALL * LARGE, number)
        assert reply.device == "cuda:0"
        assert reply.outputs[0].data == user.get(2).tobytes() == wanted.sum(1).tobytes()
        assert region.array[1024:1624].tobytes() == wanted.tobytes()
        user.free(2)


def test_resident_inputs_are_not_charged_again_and_a_full_gpu_refuses(user):
    third = np.ones(MIB // 12, "i4")
    user.put(1, third, device="cuda:0")
    user.put(2, third, device="cuda:0")
    step = program([at(1), at(2)], ADD, outputs=[keep(2, 3)])
    assert user.ask("Run", **step, dry_run=True).peak_bytes == third.nbytes
    user.ask("Run", **step)
    before = user.state()
    code, reason, message = failure(user.run, [at(1), at(3)], ADD, outputs=[keep(2, 4)], free=[1])
    assert (code, reason) == ("RESOURCE_EXHAUSTED", "OUT_OF_MEMORY")
    assert "cuda:0" in message
    assert user.state() == before
    assert (user.get(3) == 2).all()


def test_a_stream_chains_handles_on_a_gpu(user):
    user.put(1, SMALL, device="cuda:1")
    steps = [program([at(i), i], ADD, outputs=[keep(2, i + 1)], free=[i]) for i in range(1, 51)]
    replies = list(user.stream({"run": step} for step in steps))
    assert {reply.reply.device for reply in replies} == {"cuda:1"}
    np.testing.assert_array_equal(user.get(51), SMALL + 50 * 51 // 2)
    assert user.used("cuda:1") == SMALL.nbytes


@contextmanager
def held_job(folder, lease=600):
    """A program that keeps handle 2, is reading handle 1, and cannot finish yet."""
    puppet = Puppet(folder)
    with puppet.serving() as (daemon, _), Runner(daemon.address) as user:
        user.put(1, LARGE, device="cuda:0")
        puppet.order("hold")
        step = program([at(1), at(1)], ADD, outputs=[2, keep(2, 2)])
        future = user.start_asking("Run", **step)
        wait_until(lambda: user.device("cuda:0").running, "the launch")
        user.ask("OpenSession", lease_seconds=lease)
        yield puppet, user, future
        user.assert_settled()


def test_an_input_that_is_freed_mid_job_lives_until_the_job_ends(tmp_path):
    with held_job(tmp_path) as (puppet, user, future):
        user.free(1)
        assert user.used("cuda:0") == 3 * LARGE.nbytes
        puppet.lift("hold")
        assert future.result().outputs[0].data == (2 * LARGE).tobytes()
        assert user.used("cuda:0") == LARGE.nbytes


def test_a_lease_does_not_run_out_under_a_job(tmp_path):
    with held_job(tmp_path, lease=0.1) as (puppet, user, future):
        time.sleep(0.4)
        assert user.status().sessions == 1
        user.ask("OpenSession", lease_seconds=600)
        puppet.lift("hold")
        future.result()
        assert user.listing() == [1, 2]


@pytest.mark.parametrize("event", ["HANDLE_IN_USE", "SESSION_EXPIRED"])
def test_an_output_that_cannot_be_kept_after_all_is_dropped(tmp_path, event):
    with held_job(tmp_path) as (puppet, user, future):
        if event == "HANDLE_IN_USE":
            user.put(2, SMALL, device="cpu")
        else:
            user.ask("CloseSession")
        puppet.lift("hold")
        assert failure(future.result)[1] == event
        assert user.used("cuda:0") == (LARGE.nbytes if event == "HANDLE_IN_USE" else 0)


def test_a_cancelled_program_keeps_nothing(tmp_path):
    with held_job(tmp_path) as (_, user, future):
        future.cancel()
        wait_until(lambda: user.used("cuda:0") == LARGE.nbytes, "the job to end")
        assert user.listing() == [1]


def test_an_input_on_a_failing_gpu_does_not_retire_the_device_that_runs(tmp_path):
    puppet = Puppet(tmp_path)
    with puppet.serving(worn=True) as (daemon, _), Runner(daemon.address) as user:
        user.put(1, SMALL, device="cuda:0")
        puppet.order("fault")
        for _ in range(2):
            assert failure(user.run, [at(1), LARGE], ADD, device="cuda:1")[1] == "DEVICE_FAULT"
        assert [device.name for device in user.status().devices] == ["cpu", "cuda:1"]
        (total,) = results(user.run([SMALL, LARGE], ADD, device="cuda:1"))
        np.testing.assert_array_equal(total, SMALL + LARGE)
