import pytest
import tensord
from harness.watch import Calls


@pytest.fixture
def td(daemon):
    with tensord.connect(daemon.address) as client:
        yield client


@pytest.fixture
def calls(monkeypatch):
    return Calls(monkeypatch)
