"""tensorctl and Python against a daemon with tenants and TLS."""

import contextlib
import json
import subprocess
from types import SimpleNamespace

import pytest
import tensord
from harness.daemon import BUILD
from harness.proxy import proxy_to
from harness.tenants import SharedDaemon, sha256
from harness.tensorctl import Tensorctl

pytestmark = pytest.mark.usefixtures("no_ambient_proxy")

TENANTS = {"ann": {}, "bob": {}, "root": {"admin": True}}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    ctl = Tensorctl("unix:absent", tmp_path_factory.mktemp("keys"))
    for words in ("gpubox.test", "--client ann", "--client eve --dir other"):
        ctl("cert", *words.split())
    locked = "openssl pkey -in ann.key -aes128 -passout pass:word -out locked.key"
    subprocess.run(locked.split(), cwd=ctl.folder, check=True)
    pem, key = ((ctl.folder / name).read_text() for name in ("ann.pem", "ann.key"))
    (ctl.folder / "both.pem").write_text(key + pem, "utf-8-sig", newline="\r\n")
    (ctl.folder / "cut.pem").write_text(pem[:300])
    return ctl.folder


@pytest.fixture(scope="module")
def box(keys):
    tls = {"cert": keys / "server.pem", "key": keys / "server.key", "client_ca": keys / "ca.pem"}
    flags = ("--device", "cpu", "--listen", "127.0.0.1:0", "--listen", f"unix:{keys}/s")
    with SharedDaemon(
        TENANTS, *flags, "--state-dir", keys / "state", config={"tls": tls}
    ) as daemon:
        yield daemon


@pytest.fixture(params=["tensorctl", "python"])
def greet(request, box, keys, monkeypatch):
    """Connects with ann's settings but for those given. Gives the tenant or the error."""
    monkeypatch.chdir(keys)

    def ask(**changes):
        settings = {"addr": box.address, "token": box.tokens["ann"], "ca": "ca.pem"}
        for name, value in (settings | {"cert": "ann.pem", "key": "ann.key"} | changes).items():
            monkeypatch.setenv(f"TENSORD_{name.upper()}", value)
        if request.param == "tensorctl":
            with Tensorctl((settings | changes)["addr"]).start("status", "--json") as process:
                out, err = process.communicate(timeout=60)
            assert process.returncode in (0, 1, 2)
            return err.decode() or json.loads(out)["tenant"]
        try:
            with tensord.connect() as td:
                return td.status().tenant
        except tensord.Error as error:
            return str(error)

    return ask


def test_openssl_is_not_freed_at_exit_under_grpcs_threads(keys):
    probe = {"LD_PRELOAD": str((BUILD / "lib" / "libopenssl_probe.so").resolve())}
    tls = {"cert": keys / "server.pem", "key": keys / "server.key"}
    with SharedDaemon(TENANTS, "--device", "cpu", config={"tls": tls}, env=probe) as daemon:
        ctl = Tensorctl(daemon.address, keys, TENSORD_TOKEN=daemon.tokens["ann"], **probe)
        assert "OpenSSL is whole" in ctl.finish(ctl.start("status", "--ca", "ca.pem"))[1]
        daemon.process.terminate()
        assert daemon.process.wait(60) == 0
        assert "OpenSSL is whole" in daemon.log()


def test_a_client_certificate_as_people_save_it(greet):
    assert greet() == greet(cert="both.pem", key="") == "ann"


def test_each_wrong_setting_is_named_with_its_cure(greet, box, daemon):
    for changes, cause, cure in [
        ({"token": ""}, "needs a token", "TENSORD_TOKEN"),
        ({"token": "tdk_wrong"}, "not one that this daemon knows", "ask its admin"),
        ({"token": sha256(box.tokens["ann"])}, "looks like a token_sha256", "begins with tdk_"),
        ({"ca": ""}, "probably speaks TLS", "TENSORD_CA"),
        ({"ca": "other/ca.pem"}, "not signed by the CA that was given", "use the ca.pem"),
        ({"addr": daemon.address}, "does not speak TLS", "insecure"),
        ({"addr": "unix:s"}, "a Unix socket does not speak TLS", "give no CA"),
        ({"addr": "unix:absent"}, "nothing listens there", "start tensord"),
        ({"cert": "", "key": ""}, "wants a client certificate", "TENSORD_CERT"),
        ({"cert": "other/eve.pem", "key": "other/eve.key"}, "refuses the client", "cert --client"),
        ({"cert": ""}, "without its certificate", "TENSORD_CERT"),
        ({"key": ""}, "no private key", "TENSORD_KEY"),
        ({"key": "server.key"}, "does not belong", "ann.pem"),
        ({"key": "locked.key"}, "has a passphrase", "openssl pkey"),
        ({"key": "absent.key"}, "cannot read the key file", "No such file"),
        ({"cert": "cut.pem"}, "damaged or cut off", "cut.pem"),
        ({"ca": "cut.pem"}, "damaged or cut off", "cut.pem"),
    ]:
        message = greet(**changes)
        assert cause in message and cure in message, (changes, message)
        assert box.tokens["ann"] not in message


def test_a_remote_name_must_be_in_a_trusted_certificate(greet, box, monkeypatch):
    with proxy_to(SimpleNamespace(port=int(box.address.rpartition(":")[2])), monkeypatch):
        assert greet(addr="gpubox.test:7411") == "ann"
        assert "is not for that name" in greet(addr="other.test:7411")
        assert "a CA that this system trusts" in greet(addr="gpubox.test:7411", ca="")


def test_durable_and_shared_names_from_tensorctl(box):
    ann, bob = (
        Tensorctl(box.addresses[1], TENSORD_TOKEN=box.tokens[who]) for who in ("ann", "bob")
    )
    assert ann("put", "emb", "[1,2]", "--durable", "--shared").endswith("@emb (durable, shared)\n")
    assert ann.json("put", "copy", "@emb", "--durable")["durable"]
    (listed,) = bob.json("ls")["tensors"]
    assert (listed["name"], listed["shared"]) == ("ann/emb", True) and "shared)" in bob("ls")
    assert bob.json("get", "ann/emb")["values"] == [1, 2]
    assert bob.json("eval", "x * 2", "x=@ann/emb")["values"] == [2, 4]
    assert bob.json("run", "sum", "@ann/emb")["values"] == [3]
    assert "NOT_FOUND" in bob.fails("get", "ann/copy")
    bob.fails("rm", "ann/emb")
    ann("rm", "emb", "copy")


@pytest.fixture
def clients(box):
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(tensord.connect(box.addresses[1], token=box.tokens[who]))
            for who in TENANTS
        ]


def test_durable_and_shared_names_from_python(clients):
    ann, bob, _ = clients
    x = ann.put([1, 2], name="w", durable=True)
    ann.put(x * 2, name="w2", shared=True)
    assert [(each.durable, each.shared) for each in ann.ls("w")] == [(True, False), (False, True)]
    assert bob.get("ann/w2").tolist() == [2, 4] and int(bob.ref("ann/w2").sum()) == 6
    with pytest.raises(tensord.Error, match="needs a name"):
        ann.put([1], durable=True)
    ann.rm("w", "w2")


def test_tenants_sessions_and_eviction_from_python(clients):
    ann, bob, root = clients
    x = ann.put([1, 2])
    (own,) = ann.status().tenants
    assert (own.name, own.sessions, own.devices[0].resident_tensors) == ("ann", 1, 1)
    assert {each.name for each in root.status().tenants} == set(TENANTS)
    (session,) = ann.sessions()
    assert (session.tenant, session.tensors) == ("ann", 1) and bob.sessions() == []
    for client, which, reason in [(ann, session, "FORBIDDEN"), (root, -1, "BAD_REQUEST")]:
        with pytest.raises(tensord.Error) as caught:
            client.evict(which)
        assert caught.value.reason == reason
    root.evict(session)
    with pytest.raises(tensord.Error, match="has expired"):
        x.numpy()
