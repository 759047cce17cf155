"""Models that load, fail and change while the daemon answers."""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from harness.adders import X, added, adds
from harness.daemon import TENSORD
from harness.models import ModelClient, lookup_model, save_model
from harness.models import serve_models as serve
from harness.puppet import Puppet
from harness.resident import failure
from harness.stock import wait_until


def test_readiness_waits_for_what_failed_at_the_start(tmp_path):
    for name in ("a", "b"):
        save_model(tmp_path, name, b"\xff")
    (tmp_path / "notes").mkdir()
    with serve(tmp_path) as daemon, ModelClient(daemon.address) as client:
        client.unload("a")
        assert "cannot load the model 'b'" in failure(client.load, "b")[2]
        assert not client.ask("ServerReady").ready
        save_model(tmp_path, "b", adds(2))
        client.load("b")
        assert client.ask("ServerReady").ready and added(client, "b") == 2
        assert failure(client.load, "a") and client.ask("ServerReady").ready


@pytest.mark.parametrize("stopped", [False, True])
def test_it_answers_while_the_start_loads(tmp_path, stopped):
    root, puppet = tmp_path / "models", Puppet(tmp_path)
    save_model(root, "first", adds(1), config="instance_group { kind: KIND_CPU }")
    for name in ("second", "third"):
        save_model(root, name, lookup_model(X))
    address = f"unix:{tmp_path}/socket"
    flags = ["--models", root, "--device", "auto", "--listen", address]
    puppet.forget_launches()
    puppet.order("hold-copies")
    with (
        subprocess.Popen(
            [TENSORD, *flags], stdout=subprocess.PIPE, text=True, env=os.environ | puppet.env
        ) as process,
        ExitStack() as stack,
    ):
        stack.callback(process.kill)
        wait_until(lambda: any("copy" in line for line in puppet.launches()), "the weights")
        client = stack.enter_context(ModelClient(address))

        def is_healthy():
            reply = HealthStub(client.channel).Check(HealthCheckRequest(), timeout=60)
            return reply.status == reply.SERVING

        assert client.ask("ServerLive").live
        assert not client.ask("ServerReady").ready and not is_healthy()
        assert client.ask("ModelReady", name="first").ready and added(client, "first") == 1
        assert [m.state for m in client.index().values()] == ["READY", "LOADING", "LOADING"]
        assert failure(added, client, "third") == (
            "UNAVAILABLE",
            "UNAVAILABLE",
            "the model 'third' is still loading",
        )
        if stopped:
            process.terminate()
            wait_until(lambda: client.start_infer("first", {"x": X}).exception())
        puppet.lift("hold-copies")
        if not stopped:
            assert process.stdout.readline().startswith("ready ")
            assert client.ask("ServerReady").ready and is_healthy()
            assert client.infer("third", {"ids": [[1]]})["rows"].tolist() == [[[3, 4, 5]]]
            process.terminate()
        assert (process.stdout.read(), process.wait(60)) == ("", 0)


def test_models_come_and_go(tmp_path):
    root = tmp_path / "models"
    root.mkdir()
    save_model(tmp_path, "outside", adds(1))
    with serve(root) as daemon, ModelClient(daemon.address) as client:
        for name in ("m", "../outside", str(tmp_path / "outside"), ".", ""):
            assert failure(client.load, name)[0] == "NOT_FOUND"
        folder = save_model(root, "m", adds(1))
        assert client.index()["m", ""].reason == "it has not been loaded"
        client.load("m")
        save_model(root, "m", b"\xff", version=2)
        assert failure(client.load, "m") and added(client, "m") == 1
        shutil.rmtree(folder)
        assert failure(client.load, "m")[0] == "NOT_FOUND" and added(client, "m") == 1
        client.unload("m")
        assert failure(added, client, "m")[::2] == (
            "UNAVAILABLE",
            "the model 'm' is unavailable: unloaded",
        )
        assert not client.index()


def test_no_request_fails_during_reloads(tmp_path):
    config, stop = "max_batch_size: 8 dynamic_batching {}", threading.Event()
    save_model(tmp_path, "m", adds(1), config=config)
    with serve(tmp_path) as daemon, ModelClient(daemon.address) as client:

        def call():
            seen = [1]
            while not stop.is_set():
                seen.append(added(client, "m"))
            return [*seen, added(client, "m")]

        with ThreadPoolExecutor(4) as pool:
            callers = [pool.submit(call) for _ in range(4)]
            try:
                for version in range(2, 21):
                    save_model(tmp_path, "m", adds(version), version)
                    client.load("m")
                    assert added(client, "m") == version
            finally:
                stop.set()
        for seen in (caller.result() for caller in callers):
            assert seen == sorted(seen) and seen[-1] == 20
