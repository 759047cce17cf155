"""TLS and mutual TLS, their reload, and their files as people save them."""

import queue
import shutil
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness.daemon import TENSORD, Daemon
from harness.guest import OpenCall, secure_channel
from harness.mock import make_certificate
from harness.programs import counting
from harness.stock import CALL, Client, pb, request
from harness.tenants import SharedDaemon

SUM = request("sum", np.arange(5))
NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256"


def openssl(folder, command):
    done = subprocess.run(["openssl", *command.split()], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Two CAs, and the certificates `server` and `client` that the first has signed."""
    folder = tmp_path_factory.mktemp("lab")
    for name in ("ca", "other"):
        make_certificate(folder, name)
    for name in ("server", "client"):
        openssl(
            folder,
            f"req -x509 {NEW_KEY} -nodes -days 2 -subj /CN={name} -CA ca.pem -CAkey ca.key "
            "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false "
            f"-out {name}.pem -keyout {name}.key",
        )
    return folder


def pair(folder, name):
    return folder / f"{name}.pem", folder / f"{name}.key"


def flags_for(certificate, key, *more):
    return "--device", "cpu", "--tls-cert", certificate, "--tls-key", key, *more


def outcome(channel, metadata=()):
    with channel:
        call = channel.unary_unary(CALL).future(SUM, metadata=metadata, timeout=60)
        return call.code().name


def test_tls_covers_every_tcp_listener_and_no_unix_socket(lab, tmp_path):
    listen = ("--listen", "127.0.0.1:0") * 2 + ("--listen", f"unix:{tmp_path}/s")
    with Daemon(*flags_for(*pair(lab, "server")), *listen) as daemon:
        *tcp, unix = daemon.addresses
        for address in tcp:
            assert outcome(Client(address).channel) == "UNAVAILABLE"
            assert outcome(secure_channel(address, lab / "other.pem")) == "UNAVAILABLE"
            assert outcome(secure_channel(address, lab / "ca.pem")) == "OK"
        assert outcome(Client(unix).channel) == "OK"


def test_mutual_tls_needs_a_certificate_from_the_latest_ca_and_still_a_token(lab, tmp_path):
    client_ca = shutil.copy(lab / "ca.pem", tmp_path)
    flags = flags_for(*pair(lab, "server"), "--tls-client-ca", client_ca)
    with SharedDaemon({"ann": {}}, *flags) as daemon:

        def showing(name, metadata=daemon.metadata("ann")):  # noqa: B008
            channel = secure_channel(daemon.address, lab / "ca.pem", name and pair(lab, name))
            return outcome(channel, metadata)

        assert showing(None) == showing("other") == "UNAVAILABLE"
        assert showing("client") == "OK"
        assert showing("client", ()) == "UNAUTHENTICATED"
        shutil.copy(lab / "other.pem", client_ca)
        assert daemon.reload()
        assert (showing("client"), showing("other")) == ("UNAVAILABLE", "OK")


def test_reloads_under_load_drop_no_request(lab, tmp_path):
    files, both = pair(tmp_path, "live"), tmp_path / "both.pem"
    both.write_bytes((lab / "ca.pem").read_bytes() + (lab / "other.pem").read_bytes())

    def install(certificate, key):
        shutil.copy(lab / f"{certificate}.pem", files[0])
        shutil.copy(lab / f"{key}.key", files[1])

    def served_by(address):
        host, port = address.split(":")
        return ssl.get_server_certificate((host, int(port)))

    install("server", "server")
    listen = ("--listen", "127.0.0.1:0") * 2
    with SharedDaemon({"ann": {}}, *flags_for(*files), *listen) as daemon:
        ann, stop = daemon.metadata("ann"), threading.Event()
        steady = secure_channel(daemon.address, both)
        stream = OpenCall(steady, "/tensord.v1.Compute/Stream", ann)

        def call():
            assert steady.unary_unary(CALL)(SUM, metadata=ann, timeout=60)

        def connect():
            assert outcome(secure_channel(daemon.addresses[1], both), ann) == "OK"

        def run_on_stream():
            stream.send(pb.StreamRequest(run=counting(0, 1)).SerializeToString())
            assert pb.StreamReply.FromString(next(stream.replies)).HasField("reply")

        def repeat(work, done):
            while not stop.is_set():
                work()
                done.put(True)

        loads = {work: queue.SimpleQueue() for work in (call, connect, run_on_stream)}
        with steady, ThreadPoolExecutor(len(loads)) as pool:
            running = [pool.submit(repeat, *load) for load in loads.items()]
            try:
                for turn, name in enumerate(["other", "server"] * 6):
                    install(name, name)
                    others = {f"t{turn}-{i}": {} for i in range(20)}
                    assert daemon.reload({**others, "ann": {"weight": turn + 1}})
                    install(name, "client")
                    assert not daemon.reload({"bob": {}})
                    for address in daemon.addresses:
                        assert served_by(address) == (lab / f"{name}.pem").read_text()
                    for done in loads.values():
                        done.get(timeout=30)
            finally:
                stop.set()
                for load in running:
                    load.result()
        assert "does not match" in daemon.log()


SAVED_AS = {
    "BOM and CRLF": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "CR, with no last one": lambda text: text.strip().replace("\n", "\r").encode(),
    "indented, with notes": lambda text: f"Bag é\n{text}\nbye".replace("\n", " \n  ").encode(),
}


@pytest.mark.parametrize("form", [*SAVED_AS, "DER", "all in one, CA first"])
def test_files_as_people_save_them_serve_the_same(lab, tmp_path, form):
    names = ("server.pem", "server.key", "ca.pem")
    texts = [(lab / name).read_text() for name in names]
    if form in SAVED_AS:
        contents = map(SAVED_AS[form], texts)
    elif form == "DER":
        tools = zip(("x509", "pkey", "x509"), names, strict=True)
        contents = [openssl(lab, f"{tool} -in {name} -outform DER") for tool, name in tools]
    else:
        joined = b"".join(b"\xef\xbb\xbf" + text.strip().encode() for text in reversed(texts))
        contents = [joined] * 3
    certificate, key, ca = paths = [tmp_path / name for name in names]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    with Daemon(*flags_for(certificate, key, "--tls-client-ca", ca)) as daemon:
        assert outcome(secure_channel(daemon.address, lab / "ca.pem", pair(lab, "client"))) == "OK"


KEY, SECRET = "-in server.key", "-passout pass:secret"
FAULTS = [
    ("key", "pkey -in other.key", "does not match the certificate"),
    ("key", f"pkey {KEY} -aes128 {SECRET}", "is encrypted"),
    ("key", f"ec {KEY} -aes128 {SECRET}", "is encrypted"),
    ("key", f"pkcs8 -topk8 {KEY} -outform DER {SECRET}", "is encrypted"),
    ("key", f"pkey {KEY} -pubout", "no private key; its first block is marked PUBLIC KEY"),
    ("key", "x509 -in server.pem", "no private key; its first block is marked CERTIFICATE"),
    ("key", f"pkcs12 -export -in server.pem -inkey server.key {SECRET}", "PKCS#12"),
    ("key", lambda text: text[:100], "damaged or cut short"),
    ("cert", f"pkey {KEY}", "no certificate; its first block is marked PRIVATE KEY"),
    ("cert", "req -new -key server.key -subj /CN=x", "marked CERTIFICATE REQUEST"),
    ("cert", lambda text: text + text[:200], "certificate 2 of 2 is damaged or cut short"),
    ("cert", lambda _: "", "it is empty"),
    ("cert", lambda _: "x" * (5 << 20), "the limit is 4 MiB"),
    ("client-ca", lambda _: "<html>", "no certificate, in PEM or in DER"),
    ("client-ca", None, "No such file"),
]


@pytest.mark.parametrize(("role", "making", "cause"), FAULTS)
def test_an_unusable_file_is_named_with_its_cause(lab, tmp_path, role, making, cause):
    files = {"cert": lab / "server.pem", "key": lab / "server.key", "client-ca": lab / "ca.pem"}
    bad = tmp_path / "bad"
    if callable(making):
        bad.write_text(making(files[role].read_text()))
    elif making:
        bad.write_bytes(openssl(lab, making))
    flags = [f"--tls-{name}={path}" for name, path in {**files, role: bad}.items()]
    command = [TENSORD, "--listen", "127.0.0.1:0", "--device", "cpu", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode in (1, 2)
    assert cause in done.stderr
    assert str(bad) in done.stderr


def test_a_key_too_short_is_refused_before_any_client_comes(tmp_path):
    openssl(tmp_path, "req -x509 -newkey rsa:512 -nodes -subj /CN=x -out a.pem -keyout a.key")
    with pytest.raises(RuntimeError, match="key too small"):
        Daemon(*flags_for(*pair(tmp_path, "a")))
