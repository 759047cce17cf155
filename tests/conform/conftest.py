"""Runs each test on every ISA level of this processor, or on the GPU in TENSORD_TEST_DEVICE."""

import os
from pathlib import Path

import numpy as np
import pytest
import tensord
from harness.daemon import Daemon

from conform.judge import Judge

DEVICE = os.environ.get("TENSORD_TEST_DEVICE") or "cpu"
ISA_FEATURES = {
    "baseline": set(),
    "avx2": {"avx2", "fma", "f16c"},
    "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
}


def pytest_generate_tests(metafunc):
    if "level" in metafunc.fixturenames:
        levels = list(ISA_FEATURES) if DEVICE == "cpu" else [DEVICE]
        if metafunc.definition.get_closest_marker("validation"):
            levels = levels[:1]
        metafunc.parametrize("level", levels, indirect=True, scope="session")


@pytest.fixture(scope="session")
def level(request):
    """An ISA level, or a GPU's name."""
    features = set(Path("/proc/cpuinfo").read_text().split())
    if not ISA_FEATURES.get(request.param, set()) <= features:
        pytest.skip(f"this processor lacks {request.param}")
    return request.param


@pytest.fixture(scope="session")
def flags(level):
    return ("--device", "cpu", "--max-isa", level) if DEVICE == "cpu" else ("--device", "auto")


@pytest.fixture(scope="session")
def connect():
    """Makes a client whose calls go to the device under test."""
    return lambda daemon: tensord.connect(daemon.address, token="", insecure=True, device=DEVICE)


@pytest.fixture(scope="session")
def td(level, flags, connect):
    with Daemon(*flags) as daemon, connect(daemon) as client:
        status = client.status()
        devices = {device.name: device for device in status.devices}
        if DEVICE == "cpu":
            assert devices["cpu"].description.startswith(level)
        elif not DEVICE.startswith("cuda"):
            pytest.fail(f"TENSORD_TEST_DEVICE is {DEVICE!r}, and not cpu, cuda or cuda:N")
        elif not any(DEVICE in (name, name.partition(":")[0]) for name in devices):
            reasons = "; ".join(device.reason for device in status.unusable_devices)
            pytest.skip(f"there is no {DEVICE}: {reasons}")
        yield client


@pytest.fixture(scope="session")
def judge(td):
    return Judge(td)


@pytest.fixture(scope="session")
def registry(td):
    return {op.name: op for op in td.ops()}


@pytest.fixture(autouse=True)
def _overflow_and_nan_are_intended():
    with np.errstate(all="ignore"):
        yield
