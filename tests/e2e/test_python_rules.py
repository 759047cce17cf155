"""The Python client's type and shape rules give what the daemon's dry run gives."""

import itertools
import os
import random

import ml_dtypes
import numpy as np
import pytest
import tensord
from harness.watch import Calls
from tensord import _creation_rules, _routine_rules, _shape_rules, _type_rules
from tensord._deadline import Deadline

DTYPES = [*map(np.dtype, "?bhiqBHIQefdFD"), ml_dtypes.bfloat16]
NUMBERS = [True, 3, -1, 300, 2**63, 0.5, 2j]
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

    def infer(op, *inputs, **attrs):
        """`op` would compute, where the data decide the shape."""
        return td._builder.borrow(op, inputs, attrs, Deadline(None))[0]

    method = infer if op in ("nonzero", "compress", "unique_values") else td.op
    assert outcome(method, op, inputs, attrs) == wanted, (op, inputs, attrs)
    return not isinstance(wanted, str)


def is_routine(op):
    return op.shape_rule in _routine_rules.RULES


def test_the_client_knows_every_rule(td):
    ops = td.ops()
    assert {op.type_rule for op in ops} == {*_type_rules.RULES, *_creation_rules.TYPE_RULES}
    assert {op.shape_rule for op in ops} == {
        *_shape_rules.RULES,
        *_routine_rules.RULES,
        *_creation_rules.SHAPE_RULES,
    }


@pytest.mark.parametrize("op", ["maximum", "add", "true_div", "less", "where"])
def test_every_pair_of_dtypes_and_numbers(td, op):
    operands = [np.zeros(2, dtype) for dtype in DTYPES] + NUMBERS
    first = [np.zeros(2, bool)] if op == "where" else []
    for pair in itertools.combinations_with_replacement(operands, 2):
        agree(td, op, [*first, *pair], {})


def test_every_op_of_one_input_on_every_dtype(td):
    operands = [np.zeros(2, dtype) for dtype in DTYPES] + NUMBERS
    unary = [op for op in td.ops() if sum(not i.optional for i in op.inputs) == 1]
    ops = {(op.type_rule, is_routine(op)): op for op in reversed(unary)}
    for op, x in itertools.product(ops.values(), operands):
        for dtype in (
            (None, "u8", bool, "c64") if "dtype" in [a.name for a in op.attrs] else (None,)
        ):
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


def random_operand(rng, op):
    if op.category == "creation" and rng.random() < 0.9:
        return rng.choice([0, 0, 1, 2, 256, 2**64 - 1, *NUMBERS[: rng.choice([0, 0, 6])]])
    if rng.random() < 0.2:
        return rng.choice(NUMBERS)
    shape = rng.choices([0, 1, 1, 2, 2, 3], k=rng.randint(0, 3))
    return np.zeros(shape, bool if rng.random() < 0.15 else rng.choice(DTYPES))


def test_random_uses_of_every_op(td):
    rng = random.Random(3)
    for op in itertools.filterfalse(is_routine, td.ops()):
        valid = 0
        for trial in range(1000):
            if valid >= 3 and trial >= (100 if op.attrs else 15):
                break
            count = sum(not each.optional for each in op.inputs)
            inputs = [random_operand(rng, op) for _ in range(count + (rng.random() < 0.03))]
            given = [attr for attr in op.attrs if rng.random() < (0.95 if attr.required else 0.5)]
            attrs = {attr.name: random_attribute(rng, attr, np.ndim(inputs[0])) for attr in given}
            valid += agree(
                td, rng.choice([op.name, *op.aliases]) if valid else op.name, inputs, attrs
            )
        assert valid >= 3, op.name


# A sound use of each rule: the inputs' shapes, and the attributes.
SOUND = {
    "matmul": ([(2, 1, 3, 4), (5, 4, 2), (2,), (3, 1)], {}),
    "conv": ([(1, 4, 5, 6), (2, 4, 3, 2), (2,), (2, 1, 1)], {}),
    "pool": ([(1, 2, 5, 6)], {"window": [3, 2]}),
    "norm": ([(2, 3), (3,), (3,), (3,)], {}),
    "attention": ([(1, 4, 3, 2), (2, 2, 5, 2), (2, 2, 5, 6), (3, 5)], {}),
    "along_axis": ([(2, 3)], {}),
    "search": ([(3,), (2, 3)], {}),
    "topk": ([(2, 3)], {"k": 2}),
    "scan": ([(3,)], {}),
    "nonzero": ([(3,)], {}),
    "compress": ([(2, 3), (2,)], {}),
    "unique": ([(2, 3)], {}),
    "take": ([(2, 3), (4, 1)], {}),
    "take_along_axis": ([(2, 3), (1, 4)], {}),
    "scatter": ([(2, 3), (3,), (1,)], {}),
    "scatter_along_axis": ([(2, 3), (2, 1), (2, 1)], {}),
    "concat": ([(2, 3), (1, 3), (2, 3)], {}),
    "pad": ([(2, 3), ()], {"before": [1, 0]}),
}


def stray_attribute(rng, attr):
    numbers = [-2, -1, 0, 1, 1, 1, 2, 2, 3, 2**31, 2**63 - 1]
    if attr.type in ("number", "bool", "dtype") or rng.random() < 0.05:
        return random_attribute(rng, attr, 2)
    if attr.type == "choice":
        return rng.choice([*attr.choices, "other"])
    if attr.type == "integer" or rng.random() < 0.3:
        return rng.choice(numbers)
    return rng.choices(numbers[2:9] * 4 + numbers, k=rng.choice([0, 1, 2, 2, 2, 4]))


def stray_input(rng, x):
    shape, change = list(np.shape(x)), rng.random()
    if change < 0.15:
        return rng.choice([*NUMBERS, None, None, None])
    if change < 0.45 or not isinstance(x, np.ndarray):
        return np.zeros(shape, rng.choice(DTYPES))
    if change < 0.85 and shape:
        shape[rng.randrange(len(shape))] = rng.choice([0, 1, 1, 2, 3, 4])
    else:
        shape = rng.choice([shape[1:], [1, *shape]])
    return np.zeros(shape, x.dtype)


def test_uses_of_every_routine_that_stray_from_a_sound_one(td):
    rng, trials = random.Random(5), 400 if os.environ.get("TENSORD_SLOW_TESTS") else 80
    for op in filter(is_routine, td.ops()):
        shapes, sound = SOUND[op.shape_rule]
        names = [each.name for each in op.inputs] * (3 if op.inputs[0].variadic else 1)
        least, outcomes = sum(not each.optional for each in op.inputs), []
        for trial in range(1000):
            if trial >= trials and min(outcomes.count(True), outcomes.count(False)) >= 5:
                break
            inputs = [
                np.zeros(shape, "i4" if name == "indices" else "f4")
                for shape, name in zip(shapes, names, strict=False)
            ][: rng.randint(least, len(names))]
            if op.type_rule == "masked":
                inputs[1] = inputs[1] != 0
            if rng.random() < 0.15:
                dtype, cut = rng.choice(DTYPES), rng.choice([0, 0, 1, 2])
                inputs = [
                    np.zeros(x.shape[cut:], "i4" if x.dtype == "i4" else dtype) for x in inputs
                ]
            for index in rng.choices(range(len(inputs)), k=rng.randint(0, 2)):
                inputs[index] = stray_input(rng, inputs[index])
            strays = {a.name: stray_attribute(rng, a) for a in op.attrs if rng.random() < 0.3}
            outcomes.append(agree(td, op.name, inputs, sound | strays))
        assert outcomes.count(True) >= 5 and outcomes.count(False) >= 5, op.name


def test_optional_and_variadic_inputs_and_choices_reach_the_daemon(td):
    a = np.arange(-3, 3, dtype="f4").reshape(2, 3)
    wanted = np.maximum(a @ a.T + a[:, :1], 0)
    for x in (a, td.put(a)):
        for method in (td.call, td.op):
            with pytest.raises(tensord.Error, match=r"add: input 1: .*None"):
                method("add", x, None)
            got = method("matmul", x, a.T, None, a[:, :1], activation="relu")
            assert np.array_equal(got, wanted)
            assert np.array_equal(method("matmul", x, a.T, None, None), a @ a.T)
            assert np.array_equal(method("concat", *[x, a] * 40, axis=1), np.tile(a, 80))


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
        ("take", [np.zeros([1] * 9), np.zeros([1] * 9, int)], {"axis": 0}, False),
        ("take", [np.zeros((0, 2)), np.zeros(0, int)], {"axis": 0}, True),
        ("scatter", [np.zeros(2, "i1"), 0, 300], {}, False),
        ("scatter", [np.zeros(2, "i1"), 300, 0], {}, True),
        ("scatter", [np.zeros(2, bool), 0, True], {"combine": "add"}, False),
        (
            "max_pool",
            [np.zeros((1, 1, 4))],
            {"window": 2, "padding": 1, "stride": 5, "ceil_mode": 1},
            True,
        ),
        (
            "conv",
            [np.zeros((1, 5, 6)), np.zeros((4, 2, 3))],
            {"groups": 2, "channels_last": 1},
            True,
        ),
        ("searchsorted", [np.zeros(2, "u1"), 255], {}, True),
        ("searchsorted", [np.zeros(2, "u1"), 256], {}, False),
        ("var", [np.zeros((0, 2), "i1"), 0], {"correction": 300}, True),
        ("arange", [255, -1], {"count": 300, "dtype": "u8"}, True),
        ("arange", [256, -1], {"count": 3, "dtype": "u8"}, False),
        ("arange", [0, 1], {"count": 2**60}, False),
        ("random_integers", [0, 0, 0, 2], {"shape": [], "dtype": bool}, True),
        ("random_integers", [0, 0, 0, 2], {"shape": [], "dtype": bool, "endpoint": True}, False),
        ("random_integers", [0, 0, -(2**63), 2**63], {"shape": 2}, True),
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
