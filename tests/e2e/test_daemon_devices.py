"""Which devices are served, and where a job runs."""

import numpy as np
import pytest
from harness.daemon import BUILD, Daemon
from harness.puppet import Puppet
from harness.stock import MIB, Client, array_of, refusal, request

SMALL = np.arange(4, dtype="f4")
LARGE = np.ones(MIB // 4, "f4")
STAND_IN = BUILD / "lib" / "tensord" / "libtensord_cuda_standin.so"


@pytest.fixture
def puppet(tmp_path):
    return Puppet(tmp_path)


def placed(client, op, array, **fields):
    return client.send(request(op, array, dry_run=True, **fields)).device


def test_without_cuda_it_serves_on_the_cpu_and_says_why(tmp_path):
    env = {"TENSORD_CUDA_MODULE": f"{tmp_path}/absent.so"}
    with Daemon(env=env) as daemon, Client(daemon.address) as client:
        assert daemon.devices == ["cpu"]
        (unusable,) = client.status().unusable_devices
        assert unusable.name == "cuda"
        assert "absent.so" in unusable.reason
        assert f"cuda is unusable: {unusable.reason}" in daemon.log()
        code, reason, message = refusal(client.start(request("relu", SMALL, device="cuda:0")))
        assert (code, reason) == ("FAILED_PRECONDITION", "NO_DEVICE")
        assert unusable.reason in message
    for name in ("cuda", "cuda:1"):
        with pytest.raises(RuntimeError, match=f"error {name} is unusable: .*absent.so"):
            Daemon("--device", "auto", "--device", name, env=env)


def test_a_gpu_that_computes_wrongly_is_left_out(puppet):
    puppet.order("wrong")
    with puppet.serving() as (daemon, client):
        assert daemon.devices == ["cpu", "cuda:1"]
        (unusable,) = client.status().unusable_devices
        assert unusable.name == "cuda:0"
        assert "self-check" in unusable.reason
    with pytest.raises(RuntimeError, match="cuda:0 is unusable: it failed the self-check"):
        Daemon("--device", "cuda:0", env=puppet.env)
    with pytest.raises(RuntimeError, match="cuda:2 is unusable: the last GPU is cuda:1"):
        Daemon("--device", "cuda:2", env=puppet.env)


def test_only_named_devices_are_served(puppet):
    with puppet.serving("--device", "cuda:1", "--kernel-cache", "kept") as (daemon, client):
        assert daemon.devices == ["cuda:1"]
        assert client.device("cuda:1").description == "puppet, cache kept"
        assert placed(client, "relu", SMALL) == "cuda:1"
        assert refusal(client.start(request("relu", SMALL, device="cpu")))[1] == "NO_DEVICE"


def test_placement(puppet):
    with puppet.serving("--threads", 1, "--gpu-memory", "3M") as (daemon, client):
        assert daemon.devices == ["cpu", "cuda:0", "cuda:1"]
        assert placed(client, "gelu", SMALL, device="auto") == "cpu"
        assert placed(client, "gelu", LARGE) == "cuda:0"
        assert placed(client, "gelu", LARGE, device="cpu") == "cpu"
        assert placed(client, "gelu", np.tile(LARGE, 2)) == "cpu", "it could never fit a GPU"

        held = puppet.hold(client, request("relu", SMALL, device="cuda"))
        assert placed(client, "gelu", LARGE) == "cuda:1"
        assert placed(client, "gelu", LARGE, require=["deterministic"]) == "cuda:0"
        puppet.lift("hold")
        assert held.result().device == "cuda:0"


def test_gpu_memory_is_reserved(puppet):
    job = request("relu", LARGE, device="cuda:0")
    with puppet.serving("--gpu-memory", "3M") as (_, client):
        held = puppet.hold(client, job)
        assert client.device("cuda:0").memory_used == 2 * MIB
        assert refusal(client.start(job))[1] == "OUT_OF_MEMORY"
        _, reason, message = refusal(
            client.start(request("add", LARGE, np.ones(1, "f8"), device="cuda:0"))
        )
        assert reason == "TOO_LARGE"
        assert "cuda:0 memory, and the limit is 3 MiB (--gpu-memory)" in message
        puppet.lift("hold")
        np.testing.assert_array_equal(array_of(held.result().outputs[0]), LARGE)
        client.assert_settled()


def test_inputs_are_pinned_while_that_is_possible(puppet):
    with puppet.serving() as (_, client):
        assert client.call("sum", SMALL, device="cuda") == 6
        puppet.order("no-pinned")
        assert client.call("max", SMALL, device="cuda") == 3
        assert puppet.launches() == ["sum pinned", "max host"]


def test_a_gpu_that_keeps_faulting_is_no_longer_chosen(puppet):
    on_first = request("relu", SMALL, device="cuda:0")
    with puppet.serving(worn=True) as (daemon, client):
        puppet.order("fault")
        assert refusal(client.start(on_first))[:2] == ("UNAVAILABLE", "DEVICE_FAULT")
        puppet.lift("fault")
        assert refusal(client.start(on_first))[:2] == ("UNAVAILABLE", "DEVICE_FAULT")
        assert placed(client, "relu", SMALL, device="cuda") == "cuda:1"
        status = client.status()
        assert [device.name for device in status.devices] == ["cpu", "cuda:1"]
        assert [(u.name, u.reason) for u in status.unusable_devices] == [
            ("cuda:0", "it fell off the bus")
        ]
        assert "error cuda:0 has failed" in daemon.log()
        client.assert_settled()


def test_health_turns_when_the_last_device_faults(puppet):
    with puppet.serving("--device", "cuda:0", worn=True) as (_, client):
        puppet.order("fault")
        assert refusal(client.start(request("relu", SMALL)))[1] == "DEVICE_FAULT"
        not_serving = b"\x08\x02"
        assert client.method("/grpc.health.v1.Health/Check")(b"", timeout=60) == not_serving


@pytest.mark.skipif(not STAND_IN.exists(), reason="the CUDA stand-in was not built")
def test_the_cuda_backend_on_its_stand_in():
    env = {"TENSORD_CUDA_MODULE": str(STAND_IN)}
    a = np.random.default_rng(0).random(50_001, "f4")
    with Daemon("--device", "cuda:0", env=env) as daemon, Client(daemon.address) as client:
        futures = [client.start(request("mul", a + i, a + i)) for i in range(12)]
        for i, future in enumerate(futures):
            assert future.result().device == "cuda:0"
            np.testing.assert_array_equal(array_of(future.result().outputs[0]), (a + i) ** 2)
        by_zero = request("div", np.int32([1, 2]), np.int32([1, 0]))
        assert refusal(client.start(by_zero))[:2] == ("INVALID_ARGUMENT", "ARITHMETIC")
        client.assert_settled()
