import pytest
from harness.daemon import Daemon


@pytest.fixture(scope="session")
def daemon():
    """A CPU daemon with default limits, shared by the tests that do not disturb it."""
    with Daemon("--device", "cpu") as running:
        yield running


@pytest.fixture(autouse=True)
def _no_ambient_client_settings(monkeypatch):
    for name in ("TENSORD_ADDR", "TENSORD_TOKEN", "TENSORD_CA"):
        monkeypatch.delenv(name, raising=False)
