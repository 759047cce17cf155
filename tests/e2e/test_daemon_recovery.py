"""The daemon comes back from a GPU fault by itself."""

import os
import shutil
import signal
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import tensord
from harness.daemon import TENSORD, Daemon
from harness.freezer import frozen
from harness.mock import make_certificate
from harness.puppet import Puppet
from harness.resident import Upload, User, failure, header, noise
from harness.stock import MIB, Client, refusal, request, wait_until
from harness.tenants import SharedDaemon, served_certificate
from harness.tensorctl import Tensorctl

ON_FIRST = request("relu", np.ones(4, "f4"), device="cuda:0")
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


@pytest.fixture
def puppet(tmp_path):
    return Puppet(tmp_path)


def health(address):
    with Client(address) as client:
        return client.method("/grpc.health.v1.Health/Check")(b"", timeout=60)


def test_it_is_back_at_the_same_addresses_within_ten_seconds(puppet, tmp_path):
    flags = ("--listen", "127.0.0.1:0", "--listen", f"unix:{tmp_path}/s", "--http", "127.0.0.1:0")
    with puppet.serving(*flags) as (daemon, client), User(daemon.address) as user:
        user.put("w", noise(MIB), device="cpu")
        upload = Upload(user, header(1, MIB, device="cpu"))
        held = puppet.hold(client, request("relu", np.ones(4, "f4"), device="cuda:1"))
        news = client.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=60)
        assert next(news) == SERVING

        began = time.monotonic()
        puppet.order("fault-once")
        assert failure(user.put, 2, noise(MIB), device="cuda:0")[0] == "UNAVAILABLE"
        assert next(news) == NOT_SERVING
        for in_flight in (held, upload.future):
            assert refusal(in_flight)[0] == "UNAVAILABLE"
        puppet.lift("hold")
        wait_until(daemon.restarts, "the restart")
        assert time.monotonic() - began < 10

        assert Path(f"/proc/{daemon.process.pid}/comm").read_text() == "tensord\n"
        for address in daemon.addresses:
            assert health(address) == SERVING
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(f"http://{daemon.http}/v2/health/ready").status == 200
        with User(daemon.address, lease=None, session=user.session) as again:
            assert again.send(ON_FIRST).device == "cuda:0"
            assert again.listing() == []
            assert failure(again.ask, "RenewSession")[1] == "SESSION_EXPIRED"
        assert daemon.stop() == 0
        assert daemon.process.stdout.read() == ""


def test_durable_tensors_outlive_their_gpu(puppet, tmp_path):
    with puppet.serving("--state-dir", tmp_path / "state") as (daemon, _):
        with tensord.connect(daemon.address, token="") as td:
            td.put(noise(MIB), name="w", device="cuda:0", durable=True)
        puppet.cause_restart(daemon)
        with User(daemon.address) as user:
            np.testing.assert_array_equal(user.get("w"), noise(MIB))


def test_the_settings_in_force_survive_whatever_is_on_disk(puppet, tmp_path):
    old, new = (make_certificate(tmp_path, name) for name in ("old", "new"))
    program = Path(shutil.copy(TENSORD, tmp_path))
    flags = ("--listen", f"unix:{tmp_path}/s", "--listen", "127.0.0.1:0")
    config = {"tls": {"cert": old[0], "key": old[1]}, "max_queued": 5}
    with SharedDaemon(
        {"ann": {}}, *flags, config=config, env=puppet.env, program=program
    ) as daemon:
        daemon.config = {"tls": {"cert": new[0], "key": new[1]}, "max_queued": 6}
        assert daemon.reload({"bob": {}})
        daemon.config_path.write_text("tenants: [half")
        for path in (program, old[1], new[1]):
            path.unlink()

        descriptors = []
        for _ in range(2):
            puppet.cause_restart(daemon, metadata=daemon.metadata("bob"))
            descriptors.append(len(os.listdir(f"/proc/{daemon.process.pid}/fd")))
        assert descriptors[0] == descriptors[1]
        assert served_certificate(daemon.addresses[1]) == new[0].read_text()
        with Client(daemon.address) as client:
            assert (
                refusal(client.start(ON_FIRST, metadata=daemon.metadata("ann")))[1] == "BAD_TOKEN"
            )
        with tensord.connect(daemon.address, token=daemon.tokens["bob"]) as td:
            assert td.status().limits.max_queued == 5
        daemon.config["tls"] = dict(
            zip(("cert", "key"), make_certificate(tmp_path, "third"), strict=True)
        )
        assert daemon.reload()


@pytest.mark.parametrize(("devices", "left"), [(["cuda:0"], []), (["cuda:0", "cpu"], ["cpu"])])
def test_a_named_gpu_that_stays_dead_is_left_out(puppet, devices, left):
    with puppet.serving(*(f"--device={name}" for name in devices)) as (daemon, client):
        puppet.order("fault")
        assert refusal(client.start(ON_FIRST))[0] == "UNAVAILABLE"
        wait_until(daemon.restarts, "the restart")
        assert health(daemon.address) == (SERVING if left else NOT_SERVING)
        with Client(daemon.address) as again:
            status = again.status()
            assert [device.name for device in status.devices] == left
            assert "fell off the bus" in status.unusable_devices[0].reason
            assert "cuda:0" in refusal(again.start(ON_FIRST))[2]
            assert bool(again.start(request("relu", np.ones(4))).exception()) != bool(left)


@pytest.mark.parametrize("delay", [0, 0.3])
def test_sigterm_is_not_lost_in_a_restart(puppet, delay):
    """It comes before the process is replaced, or about then."""
    with Daemon(env=puppet.env) as daemon, Client(daemon.address) as client:
        puppet.order("fault-once")
        client.start(ON_FIRST).exception()
        wait_until(lambda: "restarting" in daemon.log(), "the decision")
        time.sleep(delay)
        daemon.process.send_signal(signal.SIGHUP)
        assert daemon.stop() == 0


def test_sigterm_is_not_lost_when_the_restart_is_overdue(puppet):
    """A daemon that wakes late has the signal and the timer to attend to at once."""
    with Daemon(env=puppet.env) as daemon, Client(daemon.address) as client:
        puppet.order("fault-once")
        client.start(ON_FIRST).exception()
        wait_until(lambda: "restarting" in daemon.log(), "the decision")
        with frozen(daemon.process):
            time.sleep(0.4)
            daemon.process.send_signal(signal.SIGTERM)
        assert daemon.process.wait(30) == 0


def test_clients_still_need_their_certificates(puppet, tmp_path, identity, no_ambient_proxy):
    cert, key = make_certificate(tmp_path, "client")
    flags = ("--listen", f"unix:{tmp_path}/s", "--listen", "127.0.0.1:0", "--tls-client-ca", cert)
    with puppet.serving(*flags, "--tls-cert", identity[0], "--tls-key", identity[1]) as (daemon, _):
        puppet.cause_restart(daemon)
        ctl = Tensorctl(daemon.addresses[1], TENSORD_CA=str(identity[0]))
        assert "cuda:0" in ctl("--cert", cert, "--key", key, "status")
        ctl.fails("--no-retry", "status")
