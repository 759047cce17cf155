"""The Python client with a real daemon."""

import dataclasses
import doctest
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord
from harness.daemon import ROOT, TENSORD, Daemon
from harness.mock import stock_messages


@pytest.mark.parametrize("page", ["python.md", "python-apps.md", "python-loops.md"])
def test_the_examples_in_the_docs(daemon, monkeypatch, page):
    monkeypatch.setenv("TENSORD_ADDR", daemon.address)
    monkeypatch.setenv("TENSORD_EXECUTABLE", str(TENSORD))
    results = doctest.testfile(str(ROOT / "docs" / page), module_relative=False)
    assert results.attempted > 0 and results.failed == 0


def test_status(td):
    before = td.status()
    td.call("add", 1, 2)
    with pytest.raises(tensord.Error):
        td.call("add", 1)
    after = td.status()
    assert after.version == tensord.__version__
    assert [device.name for device in after.devices] == ["cpu"]
    assert after.devices[0].completed == before.devices[0].completed + 1
    assert json.loads(json.dumps(dataclasses.asdict(after)))["limits"]["max_rank"] >= 16


def test_ops(td):
    ops = {op.name: op for op in td.ops()}
    assert td.ops("tensor.add") == [ops["add"]]
    assert [(attr.name, attr.required) for attr in ops["cast"].attrs] == [("dtype", True)]
    bounds = {claim.dtype: claim.max_ulp for claim in ops["sum"].dtypes}
    assert (bounds["i64"], bounds["f32"]) == (0, None)
    with pytest.raises(tensord.Error, match="sigmoid") as caught:
        td.ops("sigmod")
    assert (caught.value.code, caught.value.reason) == ("NOT_FOUND", "UNKNOWN_OP")


@pytest.mark.parametrize(
    "name",
    [
        *("Op", "OpInput", "OpAttribute", "OpDtype"),
        *("Status", "Device", "UnusableDevice", "Limits", "PlanCache"),
    ],
)
def test_a_value_has_every_field_of_its_message(name):
    message = getattr(stock_messages(), "StatusReply" if name == "Status" else name)
    fields = {field.name for field in dataclasses.fields(getattr(tensord, name))}
    assert fields == set(message.DESCRIPTOR.fields_by_name)


def test_large_operands_in_different_layouts(td):
    a = np.random.default_rng(0).standard_normal((2048, 2048), np.float32)
    assert np.array_equal(td.call("sub", a, a.T.astype(">f4")), a - a.T)


def test_threads_share_a_client(td):
    def scale(factor):
        values = np.arange(1 + factor * 101)
        return np.array_equal(td.call("mul", values, factor), values * factor)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(scale, range(200)))


def test_a_message_over_the_limit_on_a_unix_socket(tmp_path):
    flags = ("--listen", f"unix:{tmp_path}/s", "--device", "cpu", "--max-message", "1M")
    with Daemon(*flags) as daemon, tensord.connect(daemon.address) as td:
        values = np.arange(-(2**20), 2**20, dtype=np.float32)
        assert np.array_equal(td.call("relu", values), np.maximum(values, 0))
        assert td.call("sum", np.ones(2**17, np.float32)) == 2**17
        assert td.ls() == []
