"""Resident tensors on GPUs: the CUDA module on its stand-in, and puppets for faults."""

import random
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from harness.daemon import BUILD, Daemon
from harness.puppet import Puppet
from harness.resident import ENTRY, Region, Upload, User, failure, header, noise, tidy_user
from harness.stock import MIB, refusal, wait_until

STANDIN = BUILD / "lib" / "tensord" / "libtensord_cuda_standin.so"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not STANDIN.exists():
        pytest.skip("the CUDA module was not built")
    env = {"TENSORD_CUDA_MODULE": str(STANDIN), "TENSORD_STANDIN_DEVICES": "2"}
    address = f"unix:{tmp_path_factory.mktemp('gpu')}/s"
    with Daemon("--listen", address, "--gpu-memory", "64M", env=env, timeout=300) as running:
        yield running
        with User(running.address) as last:  # It must also exit cleanly with these resident.
            last.put({"handle": 1, "name": "w"}, noise(MIB))


@pytest.fixture
def user(server):
    with tidy_user(server.address) as client:
        yield client


@pytest.fixture
def puppet(tmp_path):
    return Puppet(tmp_path)


@pytest.mark.parametrize(
    ("size", "chunk"),
    [(0, 1), (1001, 7), (2 * MIB, MIB), (4 * MIB + 1, 700001), (19 * MIB + 3, 9 * MIB)],
)
def test_chunks_of_any_size_cross_to_the_gpu_and_back(user, size, chunk):
    assert user.put(1, noise(size), chunk).device == "cuda:0"
    gpu = user.device("cuda:0")
    assert (gpu.memory_used, gpu.resident_bytes, gpu.resident_tensors) == (size, size, 1)
    assert user.used() == ENTRY
    assert np.array_equal(user.get(1, chunk_bytes=chunk), noise(size))


def test_transfers_hold_little_host_memory(user):
    upload = Upload(user, header(1, 60 * MIB), *[{"chunk": bytes(MIB)}] * 59)
    wait_until(lambda: user.used() == 4 * MIB + ENTRY, "the two lanes")
    upload.send(chunk=bytes(MIB))
    upload.end()
    with User(user.address, None, user.session) as reader:
        for _ in reader.start_get(1):
            assert user.used() <= 6 * MIB + ENTRY


def test_bad_uploads_and_a_full_gpu_leave_nothing(user):
    chunks = [{"chunk": bytes(MIB)}] * 7
    assert "stopped short" in failure(user.upload, header(1, 8 * MIB), *chunks)[2]
    assert "runs past" in failure(user.upload, header(1, 6 * MIB), *chunks)[2]
    assert "cuda:0 memory, and the limit is 64 MiB" in failure(user.upload, header(1, 65 * MIB))[2]
    assert (user.used(), user.used("cuda:0"), user.listing()) == (0, 0, [])

    user.put(1, noise(40 * MIB))
    user.put(2, noise(30 * MIB), device="cpu")
    assert failure(user.copy, 2, device="cuda:0")[1] == "OUT_OF_MEMORY"
    assert [info.device for info in user.ask("List").tensors] == ["cuda:0", "cpu"]
    replies = user.start_get(1)
    next(replies)
    replies.cancel()


@pytest.mark.parametrize("size", [0, 17 * MIB + 1])
def test_a_tensor_moves_through_every_device(user, size):
    user.put("w", noise(size), device="cpu")
    for device in "cuda:0", "cuda:1", "cpu":
        assert user.copy("w", device=device).device == device
        held = {d.name: d.memory_used for d in user.status().devices if d.resident_tensors}
        assert held == {device: size + ENTRY * (device == "cpu")}
    assert user.copy("w", 1, device="cuda:1").device == "cuda:1"
    assert user.copy(1, device="cuda").device == "cuda:1"
    assert [info.device for info in user.ask("List").tensors] == ["cpu", "cuda:1"]
    assert np.array_equal(user.get(1), noise(size))


def test_a_session_keeps_the_gpu_that_was_least_used_when_it_began(user):
    user.put(1, noise(MIB))
    assert user.ask("OpenSession").device == user.put(2, noise(1)).device == "cuda:0"
    with User(user.address, None) as other:
        assert other.put("w", noise(1)).device == other.ask("OpenSession").device == "cuda:1"
        assert other.ask("OpenSession", device="cpu").device == "cpu"
        assert other.put("w", noise(1)).device == "cpu"


def test_shared_memory_reaches_the_gpu(user):
    size = 17 * MIB + 1
    region = Region(user, size)
    region.array[:] = noise(size)
    described = {"dtype": "u8", "shape": [size], "shared": region.part(0, size)}
    assert user.upload({"keep": {"handle": 1}, "tensor": described}).device == "cuda:0"
    region.array[:] = 0
    list(user.start_get(1, into=region.part(0, size)))
    assert np.array_equal(region.array, noise(size))


def test_the_network_goes_on_while_the_gpu_copies(puppet):
    with puppet.serving() as (server, _), User(server.address) as user:
        puppet.order("hold-copies")
        upload = Upload(user, header(1, 4 * MIB), *[{"chunk": noise(MIB).tobytes()}] * 4)
        wait_until(lambda: puppet.launches() == ["copy pinned"] * 2, "both lanes to be full")
        puppet.lift("hold-copies")
        upload.end()
        assert np.array_equal(user.get(1), np.tile(noise(MIB), 4))


def test_a_move_does_not_undo_a_put_that_overtakes_it(puppet):
    with puppet.serving() as (server, _), User(server.address) as user:
        user.put("w", noise(100), device="cpu")
        puppet.order("hold-copies")
        move = user.start_asking("Copy", tensor={"name": "w"}, device="cuda:0")
        wait_until(puppet.launches, "the copy")
        user.put("w", noise(5), device="cpu")
        puppet.lift("hold-copies")
        move.result()
        assert np.array_equal(user.get("w"), noise(5))
        assert user.used("cuda:0") == 0


def test_a_running_job_keeps_its_freed_input_and_its_session(puppet):
    with puppet.serving() as (server, _), User(server.address) as user:
        user.put(1, np.arange(100))
        puppet.order("hold")
        job = user.start_asking(
            "Call", op="sum", inputs=[{"resident": {"handle": 1}}], keep={"handle": 2}
        )
        wait_until(puppet.launches, "the launch")
        user.free(1)
        user.ask("OpenSession", lease_seconds=0.1)
        with User(server.address, 0.2):
            wait_until(lambda: user.status().sessions == 1, "a later lease to end")
        assert user.used("cuda:0") >= 800
        user.ask("RenewSession")
        user.ask("OpenSession")
        puppet.lift("hold")
        job.result()
        assert user.get(2) == 4950
        assert user.used("cuda:0") == 8


def test_transfers_do_without_pinned_memory(puppet):
    with puppet.serving() as (server, _), User(server.address) as user:
        puppet.order("no-pinned")
        user.put(1, noise(5 * MIB))
        user.copy(1, device="cuda:1")
        assert np.array_equal(user.get(1), noise(5 * MIB))


def test_the_tensors_of_a_faulted_gpu_are_lost_and_say_so(puppet):
    with puppet.serving(worn=True) as (server, _), User(server.address) as user:
        user.put("w", noise(MIB))
        user.put(1, noise(MIB), device="cuda:1")
        puppet.order("fault")
        upload = Upload(user, header(2, 8 * MIB), {"chunk": bytes(3 * MIB)})
        assert refusal(upload.future)[:2] == ("UNAVAILABLE", "DEVICE_FAULT")
        lost = "'w': cuda:0 has failed, and the tensors on it are lost: it fell off the bus"
        assert failure(user.get, "w") == ("UNAVAILABLE", "DEVICE_FAULT", lost)
        assert failure(user.copy, "w", device="cpu")[2] == lost
        assert failure(user.copy, 1, device="cuda:0")[1] == "DEVICE_FAULT"
        assert np.array_equal(user.get(1), noise(MIB))
        assert user.put(2, noise(1)).device == "cuda:1"
        user.free("w", 1, 2)
        user.assert_settled()


def test_transfers_race_with_frees_cancels_and_the_end_of_their_session(puppet):
    """Each value of a name has its own size, so a torn or foreign one would show."""
    values = {size: noise(size) for size in (0, 100, 3 * MIB, 5 * MIB + 1, 9 * MIB)}
    devices = ["cpu", "cuda:0", "cuda:1"]

    def check_get(user, key):
        fetched = user.get(key)
        assert np.array_equal(fetched, values[fetched.size])

    def abandon_put(user, key, device):
        upload = Upload(user, header(key, 9 * MIB, device=device), {"chunk": bytes(5 * MIB)})
        user.status()
        upload.future.cancel()

    def abandon_get(user, key):
        replies = user.start_get(key)
        next(replies)
        replies.cancel()

    def act(user, draw):
        key, device = draw.choice([1, 2, "a", "b"]), draw.choice(devices)
        actions = [
            *[lambda: user.put(key, draw.choice([*values.values()]), device=device)] * 3,
            *[lambda: check_get(user, key)] * 2,
            lambda: user.copy(key, device=device),
            lambda: user.free(key),
            lambda: abandon_put(user, key, device),
            lambda: abandon_get(user, key),
            lambda: (user.ask("CloseSession"), user.ask("OpenSession")),
        ]
        draw.choice(actions)()

    def keep_acting(seed):
        draw = random.Random(seed)
        with User(server.address, session="5" * 32) as user:
            for _ in range(50):
                try:
                    act(user, draw)
                except grpc.RpcError as error:
                    assert error.code().name in ("NOT_FOUND", "ALREADY_EXISTS"), error.details()

    with puppet.serving() as (server, client), ThreadPoolExecutor(4) as pool:
        list(pool.map(keep_acting, range(4)))
        with User(server.address, session="5" * 32) as last:
            last.free("a", "b", missing_ok=True)
            last.ask("CloseSession")
        client.assert_settled()
