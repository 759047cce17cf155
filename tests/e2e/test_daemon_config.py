"""--check-config, SIGHUP, and what Status tells each tenant."""

import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord
from harness.daemon import TENSORD, Daemon
from harness.mock import make_certificate
from harness.puppet import Puppet
from harness.resident import failure
from harness.stock import MIB, Client, pb, request, wait_until
from harness.tenants import NOT_RELOADED, SharedDaemon, new_token, served_certificate, sha256

CPU = ("--device", "cpu")
ADD = request("add", np.ones(3, "f4"), np.ones(3, "f4"))
TENANTS = f"tenants: [{{name: a, token_sha256: {sha256('a')}}}]\n"
TLS = "tls: {cert: one.pem, key: one.key}\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("config")
    for name in ("one", "two"):
        make_certificate(path, name)
    (path / "format").write_text("tensord state format 99\n")
    return path


def run(folder, text, *flags, env=None):
    """The exit status, and all that was printed."""
    (folder / "t.yaml").write_text(text)
    done = subprocess.run(
        [TENSORD, "--config", folder / "t.yaml", *flags],
        capture_output=True,
        text=True,
        timeout=60,
        env={**os.environ, **(env or {})},
    )
    assert "Sanitizer" not in done.stderr
    return done.returncode, done.stdout + done.stderr


def status(daemon, name):
    with Client(daemon.address) as client:
        ask = client.method("/tensord.v1.Compute/Status")
        return pb.StatusReply.FromString(ask(b"", timeout=60, metadata=daemon.metadata(name)))


def test_a_check_changes_nothing_and_passes_a_port_in_use(folder):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        text = f"listen: [0.0.0.0:{holder.getsockname()[1]}, unix:s]\nstate_dir: new/state\n"
        text += "http: localhost:0\n"
        assert run(folder, text + TLS + TENANTS, "--check-config") == (0, "ok tenants=1 tls=on\n")
    assert not (folder / "s").exists()
    assert not (folder / "new").exists()


@pytest.mark.parametrize(
    ("text", "exit_status", "words"),
    [
        ("threads: 1\nmemroy: 1G", 2, "t.yaml:2: memroy: unknown key; did you mean 'memory'?"),
        ("", 2, "the file has no settings"),
        (TENANTS.replace("}", "}, {name: a}"), 2, "a is the name of tenants[0] too"),
        ("tls: {cert: one.pem}", 1, "both a certificate and a key"),
        ("tls: {client_ca: one.pem}", 1, "both a certificate and a key"),
        ("tls: {cert: one.pem, key: two.key}", 1, "does not match"),
        ("tls: {cert: none.pem, key: one.key}", 1, "none.pem"),
        ("tls: {cert: one.pem, key: one.key, client_ca: t.yaml}", 1, "client CA"),
        ("listen: 0.0.0.0:PORT", 1, "needs TLS and tenants"),
        ("listen: 0.0.0.0:PORT\n" + TLS, 1, "needs tenants"),
        ("listen: 0.0.0.0:PORT\n" + TENANTS, 1, "needs TLS in"),
        ("listen: unix:s\nhttp: 0.0.0.0:PORT\n" + TENANTS, 1, "needs TLS in"),
        ("listen: unix:absent/s", 1, "its folder: No such file or directory"),
        ("listen: unix:one.pem", 1, "is not a socket"),
        ("listen: [unix:s, unix:s]", 1, "cannot listen on unix:"),
        ("listen: unix:s\nstate_dir: one.pem/state", 1, "Not a directory"),
        ("listen: unix:s\nstate_dir: .", 1, "from a later tensord"),
        ("listen: unix:s\ndevice: cuda:2", 1, "cuda:2 is unusable: the last GPU is cuda:1"),
    ],
)
def test_a_check_fails_as_a_start_does(folder, text, exit_status, words):
    # The test holds the port, so a start that passed the rule would expose nothing.
    with socket.create_server(("127.0.0.1", 0)) as holder:
        text = text.replace("PORT", str(holder.getsockname()[1]))
        own_address = [] if "listen" in text else ["--listen", "127.0.0.1:0"]
        for flags in (["--check-config"], own_address):
            got, printed = run(folder, text, *flags, env=Puppet(folder).env)
            assert (got, words in printed) == (exit_status, True), printed


def test_a_check_says_what_is_left_open(folder):
    exposed = "listen: 0.0.0.0:7411\n"
    for text, words in [
        ("insecure: true", "anyone who can reach 0.0.0.0:7411"),
        ("insecure: true\n" + TENANTS, "unencrypted"),
        (TLS + "tenants: [{name: a, anonymous: true}]", "anyone who can reach"),
    ]:
        got, printed = run(folder, exposed + text, "--check-config")
        assert (got, words in printed) == (0, True), printed


def test_reloads_drop_no_request():
    with SharedDaemon({"ann": {}}, *CPU) as daemon, Client(daemon.address) as client:
        editions = [{f"t{i}": {}, "ann": {"weight": i + 1}} for i in range(40)]
        with ThreadPoolExecutor(1) as pool:
            reloads = pool.submit(lambda: all(map(daemon.reload, editions)))
            while not reloads.done():
                client.send(ADD, metadata=daemon.metadata("ann"))
        assert reloads.result()
        assert status(daemon, "ann").tenants[0].weight == 40


def test_a_reload_is_all_or_nothing(tmp_path):
    old, new = (make_certificate(tmp_path, name) for name in ("old", "new"))
    config = {"tls": {"cert": old[0], "key": old[1]}}
    flags = ("--listen", f"unix:{tmp_path}/s", "--listen", "127.0.0.1:0", *CPU)
    with SharedDaemon({"ann": {}}, *flags, config=config) as daemon, Client(daemon.address) as c:

        def in_force():
            known = [
                n
                for n in daemon.tokens
                if not c.start(ADD, metadata=daemon.metadata(n)).exception()
            ]
            return known, served_certificate(daemon.addresses[1])

        daemon.config["tls"] = {"cert": new[0], "key": old[1]}
        assert not daemon.reload({"bob": {}})
        daemon.config["tls"]["key"] = new[1]
        assert not daemon.reload({"bob": {"weight": -1}})
        assert not daemon.reload(text="")
        assert not daemon.reload(text=TENANTS)
        assert "turning TLS off needs a restart" in daemon.log()
        daemon.config_path.unlink()
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: daemon.log().count(NOT_RELOADED) == 5, "the refusal")
        assert in_force() == (["ann"], old[0].read_text())
        assert daemon.reload({"bob": {}})
        assert in_force() == (["bob"], new[0].read_text())


def test_a_reload_takes_the_log_level_and_names_what_needs_a_restart():
    config = {"max_queued": 5, "threads": 1}
    with SharedDaemon({"ann": {}}, *CPU, "--threads", 2, config=config) as daemon:
        daemon.config = {"max_queued": 6, "threads": 3, "memory": "1G", "log_level": "debug"}
        assert daemon.reload()
        changed = [line.split()[2] for line in daemon.log().splitlines() if "a restart" in line]
        assert changed == ["memory", "max_queued"]
        assert status(daemon, "ann").limits.max_queued == 5
        with Client(daemon.address) as client:
            failure(client.send, request("no_such_op"), metadata=daemon.metadata("ann"))
        wait_until(lambda: "no_such_op" in daemon.log(), "the failed call's line")


def test_a_tenant_without_a_token_is_shut_out_and_keeps_its_tensors():
    with SharedDaemon({"ann": {}}, *CPU) as daemon:
        with tensord.connect(daemon.address, token=daemon.tokens["ann"]) as ann:
            ann.put(np.ones(3), name="w")
        assert daemon.reload({"ann": {"token_sha256": []}})
        assert failure(status, daemon, "ann")[1] == "BAD_TOKEN"
        assert daemon.reload({"ann": {}})
        assert status(daemon, "ann").devices[0].resident_tensors == 1


def test_a_pasted_token_stays_out_of_the_log():
    token = new_token()
    with SharedDaemon({"ann": {}}, *CPU) as daemon:
        assert not daemon.reload({"ann": {"token_sha256": token}})
        assert "tenants[0].token_sha256: this is the token itself" in daemon.log()
        assert token[4:] not in daemon.log()


@pytest.mark.parametrize("text", ["", "# tenants:\n", "log_level: info\n"])
def test_a_file_that_was_cut_short_does_not_let_everyone_in(text):
    with SharedDaemon({"ann": {}}, *CPU) as daemon, Client(daemon.address) as stranger:
        assert not daemon.reload(text=text)
        assert failure(stranger.status)[1] == "BAD_TOKEN"
        assert status(daemon, "ann").tenant == "ann"
        assert not daemon.reload({})
        assert "doing without tenants needs a restart" in daemon.log()


def test_sighup_does_not_end_a_daemon_without_a_file():
    with Daemon(*CPU) as daemon, Client(daemon.address) as client:
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "SIGHUP" in daemon.log(), "the reload")
        client.assert_settled()


def test_status_shows_a_tenant_only_itself_and_an_admin_everyone():
    tenants = {"ann": {"weight": 3}, "bob": {"memory": "8M"}, "ops": {"admin": True}}
    with SharedDaemon(tenants, *CPU, "--memory", "64M") as daemon:
        before = status(daemon, "bob")
        with tensord.connect(daemon.address, token=daemon.tokens["ann"]) as ann:
            ann.put(np.ones(MIB, "u1"), name="w")
            ann.call("add", [1], [2])
            after, own, whole = (status(daemon, name) for name in ("bob", "ann", "ops"))
        before.uptime_seconds = after.uptime_seconds
        assert after == before
        assert (after.tenant, after.devices[0].memory_limit) == ("bob", 8 * MIB)
        assert [t.name for t in after.tenants] == ["bob"]

        assert [t.name for t in whole.tenants] == ["ann", "bob", "ops"]
        assert own.tenants[0].weight == 3
        assert own.requests == whole.tenants[0].requests == whole.requests > 0
        for part in (own.devices[0], whole.devices[0], whole.tenants[0].devices[0]):
            assert (part.memory_limit, part.completed, part.resident_tensors) == (64 * MIB, 1, 1)
            assert part.memory_used >= part.resident_bytes >= MIB

        assert daemon.reload({"ops": {"admin": True}})
        assert [t.name for t in status(daemon, "ops").tenants] == ["ann", "ops"]


def test_the_most_tenants():
    tenants = {f"t{i}": {"admin": True} for i in range(1023)}
    with SharedDaemon(tenants, *CPU) as daemon:
        assert len(status(daemon, "t1022").tenants) == 1023
        assert not daemon.reload({**tenants, "one-more": {}})
        assert "the most is 1023" in daemon.log()
