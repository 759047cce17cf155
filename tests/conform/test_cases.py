"""The requests in ops.jsonl, whose right results are written down."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import tensord

from conform import dtypes, oracle
from conform.promotion import Refused

LINES = Path(__file__).with_name("ops.jsonl").read_text().splitlines()
CASES = {case["name"]: case for case in map(json.loads, LINES)}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def operand(written):
    if not isinstance(written, dict):
        return written
    dtype, values = dtypes.BY_NAME[written["dtype"]], written["values"]
    if dtypes.is_float(dtype):
        values = dtypes.cast(np.array([float(value) for value in values]), dtype)
    size = math.prod(written["shape"])
    repeats = -(-size // max(len(values), 1))
    return np.tile(np.array(values, dtype), repeats)[:size].reshape(written["shape"])


def compare(got, written):
    want = operand(written)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    rtol, atol = written.get("rtol", 0), written.get("atol", 0)
    np.testing.assert_allclose(dtypes.widen(got), dtypes.widen(want), rtol=rtol, atol=atol)


def test_the_daemon(case, td):
    def call():
        inputs = map(operand, case["inputs"])
        return td.call(case["op"], *inputs, require=case.get("require"), **case["attrs"])

    expect = case["expect"]
    if "error" not in expect:
        compare(call(), expect)
        return
    with pytest.raises(tensord.Error) as caught:
        call()
    assert caught.value.code == expect["error"]
    for text in expect["mentions"]:
        assert text in caught.value.message


def is_about_semantics(name):
    large = name == "reduce/f32 past 2^24"  # Gigabytes, in long double.
    return not large and not name.startswith(("nn/", "index/", "registry/"))


@pytest.mark.parametrize("name", [name for name in CASES if is_about_semantics(name)])
def test_the_oracle(name):
    case = CASES[name]
    inputs = [operand(each) for each in case["inputs"]]
    attrs = {key: dtypes.BY_NAME[v] if key == "dtype" else v for key, v in case["attrs"].items()}
    error = case["expect"].get("error")
    if "require" in case:
        assert oracle.is_exact(case["op"], inputs, attrs) == (error is None)
    elif error:
        with pytest.raises(Refused):
            oracle.expect(case["op"], inputs, attrs)
    else:
        compare(oracle.expect(case["op"], inputs, attrs).values, case["expect"])
