"""The daemon with the CUDA module: on the stand-in for CUDA, and on a GPU if there is one."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import tensord
from harness.daemon import BUILD, Daemon
from harness.puppet import RESTARTS
from harness.resident import User
from harness.stock import request, wait_until

STANDIN = BUILD / "lib" / "tensord" / "libtensord_cuda_standin.so"
SELF_CHECK_KERNELS = 3
ONE = np.ones(1, "f4")
MATRIX = np.random.default_rng(1).standard_normal((67, 131), np.float32)

pytestmark = pytest.mark.skipif(not STANDIN.exists(), reason="the CUDA module was not built")


def standin(**settings):
    named = {f"TENSORD_STANDIN_{name.upper()}": str(value) for name, value in settings.items()}
    return {"TENSORD_CUDA_MODULE": str(STANDIN), **named}


@contextmanager
def serving(env, *flags):
    with Daemon(*flags, env=env) as daemon, tensord.connect(daemon.address, token="") as client:
        yield client


def refusal(client, *arguments, **options):
    with pytest.raises(tensord.Error) as caught:
        client.call(*arguments, **options)
    return caught.value


def device_named(client, name):
    return next(device for device in client.status().devices if device.name == name)


@pytest.fixture(scope="module", params=["stand-in", "real-gpu"])
def td(request):
    env = standin() if request.param == "stand-in" else {"TENSORD_CUDA_MODULE": ""}
    with serving(env) as client:
        status = client.status()
        if request.param == "real-gpu" and len(status.devices) == 1:
            pytest.skip(f"there is no GPU: {status.unusable_devices[0].reason}")
        yield client


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("add", (MATRIX, MATRIX[0]), {}),
        ("mul", (MATRIX.astype(np.float16), 0.3), {}),
        ("sigmoid", (MATRIX,), {}),
        ("cast", (MATRIX * 100,), {"dtype": "i8"}),
        ("sum", ((MATRIX * 100).astype(np.int32),), {"axis": 0}),
        ("argmax", (MATRIX,), {"axis": 1}),
        ("sum", (np.zeros((0, 3), np.float32),), {"axis": 0}),
        ("relu", (np.zeros((0, 3), np.float32),), {}),
    ],
)
def test_a_call_gives_the_answer_of_the_cpu(td, op, inputs, attrs):
    before = device_named(td, "cuda:0").completed
    got = td.call(op, *inputs, device="cuda:0", **attrs)
    wanted = td.call(op, *inputs, device="cpu", **attrs)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if op == "sigmoid":
        np.testing.assert_array_max_ulp(got, wanted, 4)
    else:
        assert got.tobytes() == wanted.tobytes()
    assert device_named(td, "cuda:0").completed == before + 1


def test_division_by_zero_is_refused_as_on_the_cpu(td):
    on_gpu, on_cpu = (refusal(td, "floor_div", [6, 7], [3, 0], device=d) for d in ("cuda:0", "cpu"))
    assert on_gpu.reason == "ARITHMETIC"
    assert (on_gpu.code, on_gpu.message) == (on_cpu.code, on_cpu.message)
    assert td.call("floor_div", [6, 7], [3, 2], device="cuda:0").tolist() == [2, 3]


def test_calls_at_once_get_their_own_answers_and_give_memory_back(td):
    with ThreadPoolExecutor(12) as pool:
        sums = list(pool.map(lambda n: td.call("add", MATRIX, n, device="cuda:0"), range(48)))
    for n, got in enumerate(sums):
        np.testing.assert_array_equal(got, MATRIX + n)
    gpu = device_named(td, "cuda:0")
    assert (gpu.memory_used, gpu.queued, gpu.running) == (0, 0, 0)


def test_status_lists_each_gpu_and_its_limit_holds():
    with serving(standin(devices=2), "--gpu-memory", "1MiB") as client:
        cpu, *gpus = client.status().devices
        assert [device.name for device in (cpu, *gpus)] == ["cpu", "cuda:0", "cuda:1"]
        assert {gpu.description for gpu in gpus} == {"CUDA stand-in (no GPU), sm_90"}
        assert {gpu.memory_limit for gpu in gpus} == {1 << 20}
        large = np.ones(1 << 18, np.float32)
        assert refusal(client, "relu", large, device="cuda:1").code == "RESOURCE_EXHAUSTED"
        assert client.call("relu", large).all()
        assert client.call("add", [1], [2], device="cuda:1").tolist() == [3]
        assert refusal(client, "add", [1], [2], device="cuda:2").reason == "NO_DEVICE"


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (standin(driver=0), "no NVIDIA driver"),
        (standin(driver=11040), "driver is too old"),
        (standin(devices=0), "shows no GPU"),
        (standin(sm=61), "compute capability 6.1"),
        (standin(fault_at_kernel=1), "failed the self-check"),
        ({"TENSORD_CUDA_MODULE": str(BUILD / "absent.so")}, "absent.so"),
        ({"TENSORD_CUDA_MODULE": str(BUILD / "lib" / "libtensord.so")}, "not the CUDA module"),
    ],
)
def test_without_a_usable_gpu_the_cpu_serves_and_the_reason_is_given(env, words):
    with serving(env) as client:
        status = client.status()
        assert [device.name for device in status.devices] == ["cpu"]
        assert words in status.unusable_devices[0].reason
        assert words in refusal(client, "add", [1], [2], device="cuda:0").message
        assert client.call("add", [1], [2]).tolist() == [3]
    with pytest.raises(RuntimeError, match=words):
        Daemon("--device", "cuda", env=env)


def test_a_fault_restarts_the_daemon_until_the_gpu_has_failed_too_often(tmp_path):
    """In each life of the process, the second kernel after the self-checks faults."""
    env = standin(devices=2, fault_at_kernel=2 * SELF_CHECK_KERNELS + 2)
    with Daemon("--state-dir", tmp_path, env=env) as daemon:
        with tensord.connect(daemon.address, token="") as client:
            client.put(MATRIX, name="w", device="cuda:0", durable=True)
        for life in range(RESTARTS + 1):
            wait_until(lambda life=life: daemon.restarts() == life, "the restart")
            with User(daemon.address) as client:
                assert np.array_equal(client.get("w"), MATRIX)
                assert client.call("relu", ONE, device="cuda:0") == 1
                call = client.start(request("relu", ONE, device="cuda:0"))
                assert call.exception().code().name == "UNAVAILABLE"
        wait_until(lambda: "is left out" in daemon.log(), "the verdict")
        with tensord.connect(daemon.address, token="") as client:
            assert refusal(client, "add", [1], [2], device="cuda:0").reason == "DEVICE_FAULT"
            (failed,) = client.status().unusable_devices
            assert failed.name == "cuda:0"
            assert "illegal memory access" in failed.reason
            for device in ("cuda", "cpu"):
                assert client.call("add", [1], [2], device=device).tolist() == [3]
        assert daemon.restarts() == RESTARTS


def test_the_kernel_cache_outlives_the_daemon(tmp_path):
    folder = tmp_path / "new folder" / "kernels"
    listings = []
    for _ in range(2):
        with serving(standin(), "--kernel-cache", folder) as client:
            assert client.call("add", [1], [2], device="cuda:0").tolist() == [3]
        listings.append({path.name: path.stat().st_ino for path in folder.iterdir()})
    assert len(listings[0]) == SELF_CHECK_KERNELS + 1
    assert listings[0] == listings[1]
