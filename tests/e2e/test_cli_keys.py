"""tensorctl token and cert, judged by OpenSSL and by a real daemon."""

import datetime
import os
import re
import shutil
import subprocess

import pytest
from harness.daemon import Daemon
from harness.tenants import sha256
from harness.tensorctl import Tensorctl


@pytest.fixture
def ctl(tmp_path):
    return Tensorctl("unix:absent", tmp_path)


def openssl(ctl, words):
    done = subprocess.run(
        ["openssl", *words.split()], cwd=ctl.folder, capture_output=True, text=True
    )
    return done.returncode == 0 and (done.stdout or True)


def verifies(ctl, words):
    return bool(openssl(ctl, f"verify -x509_strict -CAfile ca.pem {words}"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_token_comes_with_its_hash_and_its_config(ctl):
    text, made = ctl("token"), ctl.json("token", "007", "--admin")
    token = re.search(r"tdk_\S*", text)[0]
    assert token != made["token"] and re.fullmatch(r"tdk_[\w-]{43}", token, re.ASCII)
    lines = 'tenants:\n  - name: "{}"\n    token_sha256: "{}"\n'
    assert text.endswith(lines.format("default", sha256(token)))
    assert made["token_sha256"] == sha256(made["token"])
    assert made["yaml"] == lines.format("007", made["token_sha256"]) + "    admin: true\n"


def test_certificates_pass_strict_checks_for_their_own_names_and_use(ctl):
    long = f"{'a' * 60}.{'b' * 60}.lab"
    made = ctl.json("cert", long, "GPUbox.lab", "*.gpu.lab", "10.0.0.5", "[fd00:0::5]", "localhost")
    names = [
        long,
        "gpubox.lab",
        "*.gpu.lab",
        "10.0.0.5",
        "fd00::5",
        "localhost",
        "127.0.0.1",
        "::1",
    ]
    assert made["names"] == names and made["new_ca"]
    assert not ctl.json("cert", "--client", "ann")["new_ca"]
    for check in ("hostname gpubox.lab", "hostname a.gpu.lab", "ip 10.0.0.5", "ip fd00::5"):
        assert verifies(ctl, f"-purpose sslserver -verify_{check} server.pem"), check
    assert verifies(ctl, "-purpose sslclient ann.pem") and verifies(ctl, "-check_ss_sig ca.pem")
    assert not verifies(ctl, "-verify_hostname other.lab server.pem")
    assert not verifies(ctl, "-purpose sslserver ann.pem")
    assert not verifies(ctl, "-purpose sslclient server.pem")


def test_secrets_are_private_whatever_the_umask(ctl):
    for words in ("cert box", "cert --client ann", "token -o ann.token"):
        ctl(*words.split(), umask=0)
    (ctl.folder / "server.key").chmod(0o666)
    ctl("cert", "box", "--force", umask=0)
    modes = {path.name: path.stat().st_mode & 0o777 for path in ctl.folder.iterdir()}
    assert modes == dict.fromkeys(
        ("ca.key", "server.key", "ann.key", "ann.token"), 0o600
    ) | dict.fromkeys(("ca.pem", "server.pem", "ann.pem"), 0o644)


def test_nothing_is_replaced_without_force_and_the_ca_never(ctl):
    commands = [("cert", "box"), ("cert", "--client", "ann"), ("token", "-o", "t")]
    for words in commands:
        assert "tdk_" not in ctl(*words)
    before = contents(ctl.folder)
    for words in commands:
        assert "is there already; --force" in ctl.fails(*words)
    (ctl.folder / "bob.key").symlink_to("elsewhere")
    assert "'bob.key' is there already" in ctl.fails("cert", "--client", "bob")
    assert contents(ctl.folder) == before
    for words in commands:
        ctl(*words, "--force")
    after = contents(ctl.folder)
    assert {name for name in after if after[name] == before[name]} == {"ca.pem", "ca.key"}
    assert verifies(ctl, "server.pem ann.pem")


def test_a_write_that_fails_leaves_the_old_pair(ctl):
    limit = ("prlimit", "--fsize=400")  # A key fits, and a certificate does not.
    ctl("cert", "box")
    before = contents(ctl.folder)
    for words in (("box", "--force"), ("--client", "ann")):
        assert "File too large" in ctl.fails("cert", *words, under=limit)
    assert contents(ctl.folder) == before


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("ca.key", None, "cannot read the CA's key"),
        ("ca.pem", None, "cannot read the CA's certificate"),
        ("ca.key", "server.key", "is not the key of the CA"),
        ("ca.key", "ca.pem", "holds no private key"),
        ("ca.pem", "ca.key", "holds no certificate"),
        ("ca.pem", "server.pem", "is not the certificate of a CA"),
    ],
)
def test_a_ca_that_cannot_sign_is_left_alone(ctl, name, source, cause):
    ctl("cert", "box")
    os.unlink(ctl.folder / name)
    if source:
        shutil.copy(ctl.folder / source, ctl.folder / name)
    before = contents(ctl.folder)
    assert cause in ctl.fails("cert", "box", "--force") and contents(ctl.folder) == before


@pytest.mark.parametrize("kind", ["rsa:2048", "ed25519"])
def test_a_ca_from_elsewhere_signs_for_no_longer_than_it_lasts(ctl, kind):
    rest = "-addext keyUsage=critical,keyCertSign -out ca.pem -keyout ca.key"
    assert openssl(ctl, f"req -x509 -newkey {kind} -nodes -days 30 -subj /CN=lab {rest}")
    pem = ctl.folder / "ca.pem"
    pem.write_text(pem.read_text(), "utf-8-sig", newline="\r\n")
    expires = datetime.date.fromisoformat(ctl.json("cert", "box")["expires"])
    assert 28 <= (expires - datetime.date.today()).days <= 31 and verifies(ctl, "server.pem")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("cert box:7411", "no port"),
        ("cert a,b", "not commas"),
        ("cert 10.0.0.300", "no valid address"),
        ("cert 0.0.0.0", "is for listening"),
        ("cert a..b", "1 to 63"),
        ("cert bücher.lab", "xn--"),
        ("cert box --days 0", "--days"),
        ("cert --client ../x", "cannot be a name"),
        ("cert --client CA --force", "would take the files"),
        ("cert --client ann bob", "one name"),
        ('token a"b', "cannot be a name"),
    ],
)
def test_wrong_usage_writes_nothing(ctl, words, cause):
    assert cause in ctl.fails(*words.split(), status=2) and not contents(ctl.folder)


def test_what_they_print_is_a_config_that_serves_tensorctl_and_curl(ctl):
    config = ctl("token", "ann", "-o", "ann.token")
    config += ctl("cert", "gpubox.test", "--dir", "a: b").partition("\n\n")[2]
    config += ctl("cert", "--client", "ann", "--dir", "a: b/").partition("\n\n")[2]
    (path := ctl.folder / "tensord.yaml").write_text(config)
    ca, cert, key = (ctl.folder / "a: b" / name for name in ("ca.pem", "ann.pem", "ann.key"))
    with Daemon("--device", "cpu", "--config", path, "--http", "127.0.0.1:0") as daemon:
        flags = ("--ca", ca, "--cert", cert, "--key", key, "--token-file", "ann.token")
        assert ctl.json("--addr", daemon.address, *flags, "status")["tenant"] == "ann"
        if not shutil.which("curl"):
            pytest.skip("curl is not installed")
        port = re.search(r"http=\S+:(\d+)", daemon.ready_line)[1]
        words = "curl -fsS --noproxy * --cacert ca.pem --cert ann.pem --key ann.key"
        words += f" --resolve gpubox.test:{port}:127.0.0.1"
        url = f"https://gpubox.test:{port}/v2/health/live"
        subprocess.run([*words.split(), url], cwd=ca.parent, check=True, timeout=60)
