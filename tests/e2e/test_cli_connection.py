"""How tensorctl, and so libtensord, finds and trusts a daemon. Every peer is a mock on loopback."""

import pytest
from harness.mock import Mock, make_certificate
from harness.proxy import proxy_to
from harness.tensorctl import Tensorctl

pytestmark = pytest.mark.usefixtures("no_ambient_proxy")

REMOTE = "gpubox.test:7411"


def reaches(address, *flags, **env):
    return Tensorctl(address, **env)(*flags, "run", "echo", "[7]") == "i64 [1]\n[7]\n"


def refusal(address, *flags, status=1, **env):
    return Tensorctl(address, **env).fails(*flags, "run", "echo", "[7]", status=status)


def test_a_flag_wins_over_the_environment(tmp_path):
    (tmp_path / "token").write_text("given")
    with Mock() as first, Mock() as second:
        assert reaches(first.address)
        assert reaches(first.address, TENSORD_TOKEN=" pasted\r\n")
        flags = ["--addr", second.address, "--token-file", tmp_path / "token"]
        assert reaches(first.address, *flags, TENSORD_TOKEN="ambient")
    tokens = [[r.headers.get("authorization") for r in mock.received] for mock in (first, second)]
    assert tokens == [[None, "Bearer pasted"], ["Bearer given"]]


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_a_token_file_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "token").write_bytes("s3cret \r\n\r\n".encode(encoding))
    with Mock() as mock:
        assert reaches(mock.address, "--token-file", tmp_path / "token")
    assert mock.received[0].headers["authorization"] == "Bearer s3cret"


@pytest.mark.parametrize(
    ("flag", "content", "cause"),
    [
        ("--token-file", None, "No such file"),
        ("--token-file", b"", "it is empty"),
        ("--token-file", b"\r\n", "the token is blank"),
        ("--token-file", b"secret\nx: y", "byte 7 of the token"),
        ("--token-file", b"secret" * 700, "over the limit of 4096"),
        ("--ca", None, "No such file"),
        ("--ca", b"\x30\x82secret", "no certificate in PEM form"),
        ("--ca", b"\n" * (5 << 20), "over the limit of 4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_cause_and_keeps_its_secret(tmp_path, flag, content, cause):
    if content is not None:
        (tmp_path / "file").write_bytes(content)
    with Mock() as mock:
        err = refusal(mock.address, flag, tmp_path / "file", status=2)
    assert cause in err and "secret" not in err.replace(str(tmp_path), "")
    assert not mock.received


def test_a_ca_file_as_people_save_it(identity, tmp_path):
    pem, ca = identity[0].read_text(), tmp_path / "ca.pem"
    other = make_certificate(tmp_path, "other")[0].read_text()
    with Mock(tls=identity) as mock:
        ca.write_text(f"\ufeff{other}\n# Ours:\n{pem.strip()}", "utf-8", newline="\r\n")
        assert reaches(mock.address, "--ca", ca)
        for text, cause in [
            (other + pem[:300], "certificate 2 in the CA file"),
            (pem[:100] + pem[200:], "certificate 1 in the CA file"),
            (pem.replace("\n", " "), "a whole line"),
        ]:
            ca.write_text(text)
            assert cause in refusal(mock.address, "--ca", ca, status=2)


def test_local_addresses_are_plain_and_pass_by_a_proxy(tmp_path, monkeypatch):
    with (
        Mock() as tcp,
        Mock(address=f"unix:{tmp_path}/s") as unix,
        proxy_to(tcp, monkeypatch) as asked,
    ):
        (tmp_path / "a b%41?#é").symlink_to("s")
        assert reaches(f"localhost:{tcp.port}") and reaches(f"unix:{tmp_path}/a b%41?#é")
    assert (len(tcp.received), len(unix.received), asked) == (1, 1, [])


def test_ipv6_loopback():
    try:
        mock = Mock(address="[::1]:0")
    except RuntimeError:
        pytest.skip("this machine has no IPv6 loopback")
    with mock:
        assert reaches(f"[::1]:{mock.port}") and reaches(f"localhost:{mock.port}")


def test_a_ca_turns_tls_on_for_local_addresses(identity, tmp_path):
    with Mock(tls=identity) as tcp, Mock(address=f"unix:{tmp_path}/s", tls=identity) as unix:
        assert "UNAVAILABLE" in refusal(tcp.address)
        assert reaches(tcp.address, "--ca", identity[0])
        assert reaches(f"localhost:{tcp.port}", "--ca", identity[0])
        assert reaches(unix.address, TENSORD_CA=str(identity[0]))


def test_tls_never_falls_back_to_plain_text(identity, monkeypatch):
    with Mock() as plain, proxy_to(plain, monkeypatch) as asked:
        assert f"{REMOTE} over TLS" in refusal(REMOTE, TENSORD_TOKEN="t")
        assert "over TLS" in refusal(plain.address, "--ca", identity[0], TENSORD_TOKEN="t")
        assert REMOTE in asked and not plain.received
        assert reaches(REMOTE, "--insecure", TENSORD_CA=str(identity[0]))


def test_a_remote_daemon_needs_a_trusted_certificate_for_its_name(identity, tmp_path, monkeypatch):
    stranger, _ = make_certificate(tmp_path, "stranger")
    system_roots = {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(identity[0])}
    with Mock(tls=identity) as mock, proxy_to(mock, monkeypatch):
        assert "over TLS" in refusal(REMOTE)
        assert "over TLS" in refusal("other.test:7411", "--ca", identity[0])
        assert "over TLS" in refusal(REMOTE, "--ca", stranger, **system_roots)
        assert not mock.received
        assert reaches(REMOTE, "--ca", identity[0]) and reaches(REMOTE, **system_roots)
