"""The Python client's type and shape rules give what the daemon's dry run gives."""

import itertools
import random

import ml_dtypes
import numpy as np
import pytest
import tensord
from harness.watch import Calls
from tensord import _shape_rules, _type_rules

DTYPES = [*map(np.dtype, "?bhiqBHIQefd"), ml_dtypes.bfloat16]
NUMBERS = [True, 3, -1, 300, 2**63, 0.5]
OPEN = [-(2**63), 2**63 - 1]


@pytest.fixture(scope="module")
def td(daemon):
    with tensord.connect(daemon.address) as client:
        yield client


def outcome(method, op, inputs, attrs):
    try:
        result = method(op, *inputs, **attrs)
    except tensord.Error as error:
        assert op in str(error)
        return error.code
    return result.dtype, result.shape


def agree(td, op, inputs, attrs):
    """Gives whether the use is valid."""
    wanted = outcome(td.call, op, inputs, {**attrs, "dry_run": True})
    assert outcome(td.op, op, inputs, attrs) == wanted, (op, inputs, attrs)
    return not isinstance(wanted, str)


def test_the_client_knows_every_rule(td):
    ops = td.ops()
    assert {op.type_rule for op in ops} == set(_type_rules.RULES)
    assert {op.shape_rule for op in ops} == set(_shape_rules.RULES)


@pytest.mark.parametrize("op", ["maximum", "add", "true_div", "less", "where"])
def test_every_pair_of_dtypes_and_numbers(td, op):
    operands = [np.zeros(2, dtype) for dtype in DTYPES] + NUMBERS
    first = [np.zeros(2, bool)] if op == "where" else []
    for pair in itertools.combinations_with_replacement(operands, 2):
        agree(td, op, [*first, *pair], {})


def test_every_op_of_one_input_on_every_dtype(td):
    operands = [np.zeros(2, dtype) for dtype in DTYPES] + NUMBERS
    ops = {op.type_rule: op for op in td.ops() if sum(not i.optional for i in op.inputs) == 1}
    for op, x in itertools.product(ops.values(), operands):
        for dtype in (None, "u8", bool) if "dtype" in [a.name for a in op.attrs] else (None,):
            agree(td, op.name, [x], {"dtype": dtype})


def random_attribute(rng, attr, rank):
    if rng.random() < 0.03:
        return rng.choice(["text", 1.5, True, [0.5], [True], 2**63, [1] * 17])
    if attr.type == "number":
        return rng.choice(NUMBERS)
    if attr.type == "bool":
        return rng.choice([True, False, 1])
    if attr.type == "dtype":
        return rng.choice([*DTYPES, "FP32", "int8", "BF16"])
    if attr.name == "shape":
        return rng.choices([-1, 0, 1, 1, 2, 2, 3, 6, -2], k=rng.randint(0, 3))
    if attr.name == "axes":
        return [axis - rank * rng.randint(0, 1) for axis in rng.sample(range(rank), rank)]
    values = range(-3, 3) if attr.name == "axis" else [*range(-4, 5), *OPEN]
    return rng.choice([rng.choice(values), rng.choices(values, k=rng.choice([0, 1, 1, 2]))])


def random_operand(rng):
    if rng.random() < 0.2:
        return rng.choice(NUMBERS)
    shape = rng.choices([0, 1, 1, 2, 2, 3], k=rng.randint(0, 3))
    return np.zeros(shape, bool if rng.random() < 0.15 else rng.choice(DTYPES))


def test_random_uses_of_every_op(td):
    rng = random.Random(3)
    for op in td.ops():
        valid = 0
        for trial in range(1000):
            if valid >= 3 and trial >= (100 if op.attrs else 15):
                break
            count = sum(not each.optional for each in op.inputs)
            inputs = [random_operand(rng) for _ in range(count + (rng.random() < 0.03))]
            given = [attr for attr in op.attrs if rng.random() < (0.95 if attr.required else 0.5)]
            attrs = {attr.name: random_attribute(rng, attr, np.ndim(inputs[0])) for attr in given}
            valid += agree(
                td, rng.choice([op.name, *op.aliases]) if valid else op.name, inputs, attrs
            )
        assert valid >= 3, op.name


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "valid"),
    [
        ("sum", [np.zeros((2, 3)), np.array([1], "i1")], {}, True),
        ("sum", [np.zeros((2, 3)), -1], {"keepdims": True}, True),
        ("sum", [np.zeros((2, 3)), 0], {"axis": 0}, False),
        ("sum", [np.zeros(2)], {"axes": 0}, False),
        ("mean", [np.zeros((0, 3), "i4")], {"axis": 0}, False),
        ("mean", [np.zeros((0, 3), "i4")], {"axis": 0, "dtype": "f64"}, True),
        ("max", [np.zeros((0, 3))], {"axis": 1}, True),
        ("permute_dims", [np.zeros((2, 3))], {"axes": [0, 0]}, False),
        ("permute_dims", [np.zeros((2, 3))], {"axes": [0]}, False),
        ("broadcast_to", [np.zeros(1)], {"shape": [2**30, 2**30]}, False),
        ("broadcast_to", [np.zeros(1)], {"shape": [0, 2**30, 2**30]}, False),
        ("reshape", [np.zeros(1)], {"shape": [1] * 16}, True),
        ("relu", [np.zeros([1] * 17)], {}, False),
    ],
)
def test_corners(td, op, inputs, attrs, valid):
    assert agree(td, op, inputs, attrs) == valid


def test_a_dry_run_stands_in_for_a_rule_that_is_new(daemon, monkeypatch):
    monkeypatch.delitem(_shape_rules.RULES, "reduce")
    with tensord.connect(daemon.address) as td:
        x = td.put(np.ones((2, 3), "i1"))
        calls = Calls(monkeypatch)
        total = x.sum(0)
        assert (total.dtype, total.shape, calls.take()) == (np.int64, (3,), ["Call"])
        assert total.tolist() == [2, 2, 2]
