import os
import signal

import pytest
from harness.daemon import Daemon


def pytest_configure():
    """A background job or nohup leaves signals ignored, which the programs under test would inherit
    and respect."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("TENSORD_SLOW_TESTS"):
        pytest.skip("it is slow; TENSORD_SLOW_TESTS=1 runs it")


@pytest.fixture(scope="session")
def daemon():
    """A CPU daemon with default limits, shared by the tests that do not disturb it."""
    with Daemon("--device", "cpu") as running:
        yield running


@pytest.fixture(scope="session")
def identity(tmp_path_factory):
    from harness.mock import make_certificate  # A GPU host has no protoc, which that needs.

    return make_certificate(tmp_path_factory.mktemp("tls"), "daemon")


@pytest.fixture
def user(address):
    """A session on the daemon at the module's `address`, which must hold nothing afterwards."""
    from harness.programs import Runner  # That needs protoc too.

    with Runner(address) as runner:
        yield runner
        runner.assert_settled()


@pytest.fixture
def no_ambient_proxy(monkeypatch):
    for name in ("grpc_proxy", "https_proxy", "http_proxy", "no_grpc_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _no_ambient_client_settings(monkeypatch):
    for name in ("TENSORD_ADDR", "TENSORD_TOKEN", "TENSORD_CA", "TENSORD_CERT", "TENSORD_KEY"):
        monkeypatch.delenv(name, raising=False)
