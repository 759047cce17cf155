"""Each documented error has its code and names its cause, and the daemon serves on."""

import numpy as np
import pytest
import tensord

from conform import elementwise, oracle, reductions
from conform.dtypes import BOOL, F32, I8, I32, U8, U64

pytestmark = pytest.mark.validation

GRID = np.ones((2, 3), F32)
TRUE = np.ones(2, BOOL)
NONE = np.empty((0, 2), I32)

# Each row is the op, its inputs, its keywords, and what the message has besides the op's name.
INVALID = {
    "shapes": ("add", [GRID, np.ones(4, F32)], {}, ["[2,3]", "[4]", "3 against 4"]),
    "u64 with signed": ("maximum", [np.ones(1, I8), np.ones(1, U64)], {}, ["u64", "i8"]),
    "weak too large": ("mul", [np.ones(1, I8), 128], {}, ["128", "i8"]),
    "weak negative": ("add", [np.ones(1, U8), -1], {}, ["-1", "u8"]),
    "weak beyond i64": ("add", [1, 2**63], {}, [str(2**63), "i64"]),
    "coefficient too large": ("fused_scale_add", [U8.type(1)] * 2, {"beta": 256}, ["256", "u8"]),
    "bool arithmetic": ("mul", [TRUE, True], {}, ["bool"]),
    "bool sum": ("sum", [TRUE], {"dtype": "bool"}, ["bool"]),
    "second not a scalar": ("scale", [GRID, np.ones(1, F32)], {}, ["scalar"]),
    "first not a scalar": ("scalar_add", [np.ones(1, F32), 1], {}, ["scalar"]),
    "div by zero": ("div_scalar", [np.ones(2, I32), 0], {}, ["zero"]),
    "floor_div by zero": ("floor_div", [1, 0], {}, ["zero"]),
    "remainder by zero": ("remainder", [np.ones(2, U8), np.arange(2, dtype=U8)], {}, ["zero"]),
    "negative exponent": ("pow", [np.ones(2, I32), -1], {}, ["negative"]),
    "abs of bool": ("abs", [TRUE], {}, ["bool"]),
    "u64 compared with signed": ("less", [np.ones(1, U64), np.ones(1, I8)], {}, ["u64", "i8"]),
    "condition of floats": ("where", [GRID, 1, 2], {}, ["condition", "bool", "f32"]),
    "condition a number": ("where", [17, GRID, GRID], {}, ["condition", "bool", "17"]),
    "condition's shape": ("where", [TRUE, GRID, 0], {}, ["[2]", "[2,3]"]),
    "selected too large": ("where", [TRUE, np.ones(2, U8), 256], {}, ["256", "u8"]),
    "reshape to another count": ("reshape", [GRID], {"shape": [4, -1]}, ["[2,3]", "[4,-1]"]),
    "reshape with two -1": ("reshape", [GRID], {"shape": [-1, -1]}, ["more than one -1"]),
    "reshape with -1 and 0": ("reshape", [NONE], {"shape": [0, -1]}, ["[0,-1]", "any extent"]),
    "reshape with -2": ("reshape", [GRID], {"shape": [-2, -3]}, ["-2"]),
    "reshape that overflows": ("reshape", [GRID], {"shape": [2**62, 4, -1]}, ["overflows"]),
    "shape missing": ("reshape", [GRID], {}, ["shape", "required"]),
    "shape a fraction": ("reshape", [GRID], {"shape": [1.5, 4]}, ["shape", "1.5"]),
    "shape a string": ("broadcast_to", [GRID], {"shape": "2,3"}, ["shape", "2,3"]),
    "shape past i64": ("reshape", [GRID], {"shape": [2**64 - 1]}, ["shape", str(2**64 - 1)]),
    "shape of rank 17": ("reshape", [1], {"shape": [1] * 17}, ["shape", "17", "16"]),
    "too few axes": ("permute_dims", [GRID], {"axes": [0]}, ["axes", "[2,3]"]),
    "axes repeated": ("permute_dims", [GRID], {"axes": [1, -1]}, ["repeated"]),
    "axes too high": ("permute_dims", [GRID], {"axes": [0, 2]}, ["axis 2"]),
    "step of 0": ("slice", [GRID], {"step": [1, 0]}, ["step", "axis 1"]),
    "lists that differ": ("slice", [GRID], {"start": 0, "stop": [1, 1]}, ["start", "stop"]),
    "more slices than axes": ("slice", [GRID], {"start": [0, 0, 0]}, ["axis 2", "[2,3]"]),
    "sliced twice": ("slice", [GRID], {"start": [0, 0], "axis": [1, -1]}, ["repeated"]),
    "start a bool": ("slice", [GRID], {"start": True}, ["start", "true"]),
    "broadcast that shrinks": ("broadcast_to", [GRID], {"shape": [1, 3]}, ["[2,3]", "[1,3]"]),
    "broadcast to a lower rank": ("broadcast_to", [GRID], {"shape": [3]}, ["[2,3]", "[3]"]),
    "broadcast to -1": ("broadcast_to", [1], {"shape": [-1]}, ["-1"]),
    "broadcast that overflows": ("broadcast_to", [1], {"shape": [2**40] * 2}, ["overflows"]),
    "axis too high": ("sum", [GRID], {"axis": 2}, ["axis", "2"]),
    "axis too low": ("max", [GRID], {"axis": [0, -3]}, ["axis", "-3"]),
    "axis that wraps to 0": ("sum", [GRID], {"axis": 2**32}, ["axis", str(2**32)]),
    "axis that wraps to -1": ("sum", [GRID], {"axis": 2**64 - 1}, ["axis"]),
    "axis input that wraps to -1": ("sum", [GRID, U64.type(2**64 - 1)], {}, ["axis"]),
    "axis repeated": ("mean", [GRID], {"axis": [1, -1]}, ["axis"]),
    "axis on rank 0": ("any", [F32.type(1)], {"axis": -1}, ["rank"]),
    "axis twice": ("sum", [GRID, 0], {"axis": 0}, ["axis"]),
    "axis a fraction": ("sum", [GRID], {"axis": 0.5}, ["axis"]),
    "axis a string": ("sum", [GRID], {"axis": "0"}, ["axis"]),
    "axis input of floats": ("sum", [GRID, np.zeros(1, F32)], {}, ["axis"]),
    "axis input of rank 2": ("sum", [GRID, np.zeros((1, 1), I32)], {}, ["axis"]),
    "two axes": ("argmax", [GRID], {"axis": [0, 1]}, ["axis"]),
    **{f"empty {op}": (op, [NONE], {"axis": 0}, ["empty"]) for op in ("max", "min", "mean")},
    **{f"empty {op}": (op, [NONE], {}, ["empty"]) for op in ("argmax", "argmin")},
    **{
        f"dtype of {op}": (op, [GRID], {"dtype": "i64"}, ["dtype"])
        for op in ("max", "min", "argmax", "argmin")
    },
    "keepdims a string": ("sum", [GRID], {"keepdims": "no"}, ["keepdims"]),
    "alpha a string": ("fused_scale_add", [GRID, GRID], {"alpha": "2"}, ["alpha"]),
    "alpha a list": ("fused_scale_add", [GRID, GRID], {"alpha": [1, 2]}, ["alpha"]),
    "dtype missing": ("cast", [GRID], {}, ["dtype"]),
    "dtype unknown": ("cast", [GRID], {"dtype": "f33"}, ["f33"]),
    "dtype a number": ("cast", [GRID], {"dtype": 32}, ["dtype"]),
}


def refusal(td, op, *inputs, **keywords):
    with pytest.raises(tensord.Error) as caught:
        td.call(op, *inputs, **keywords)
    assert td.call("add", 1, 2) == 3
    return caught.value


@pytest.mark.parametrize(("op", "inputs", "keywords", "mentions"), INVALID.values(), ids=INVALID)
def test_invalid_argument(td, op, inputs, keywords, mentions):
    error = refusal(td, op, *inputs, **keywords)
    assert error.code == "INVALID_ARGUMENT"
    for text in (op, *mentions):
        assert text in error.message
    if {"zero", "negative"} & set(mentions):
        assert error.reason == "ARITHMETIC"
    else:
        assert refusal(td, op, *inputs, dry_run=True, **keywords).message == error.message


def test_every_op_checks_its_arity_and_attributes(td):
    for op in oracle.OPS:
        attrs = oracle.required_attrs(op, F32, ())
        formula = elementwise.FORMULAS.get(op)
        least = formula.arity if formula else 1
        most = 2 if op in reductions.OPS else least
        for count in (least - 1, most + 1):
            error = refusal(td, op, *[0] * count, **attrs)
            assert error.code == "INVALID_ARGUMENT" and str(count) in error.message, error
        error = refusal(td, op, *[1] * least, colour=1, **attrs)
        assert error.code == "INVALID_ARGUMENT" and "colour" in error.message, error


def test_an_unknown_op_gets_the_nearest_name(td):
    error = refusal(td, "argmaxx", GRID)
    assert (error.code, error.reason) == ("NOT_FOUND", "UNKNOWN_OP")
    assert "argmax" in error.message.replace("argmaxx", "")


def test_an_unknown_contract(td):
    error = refusal(td, "relu", GRID, require="quick")
    assert error.code == "INVALID_ARGUMENT" and "quick" in error.message


def test_a_device_that_is_not_there(td):
    error = refusal(td, "relu", GRID, device="cuda:63")
    assert (error.code, error.reason) == ("FAILED_PRECONDITION", "NO_DEVICE")
    assert "cuda:63" in error.message


def test_a_rank_past_the_limit(td):
    limit = td.status().limits.max_rank
    assert td.call("relu", np.ones((1,) * limit)).ndim == limit >= 16
    error = refusal(td, "relu", np.ones((1,) * (limit + 1)))
    assert error.code == "INVALID_ARGUMENT" and "rank" in error.message


def test_a_broadcast_to_a_terabyte(td):
    row = np.ones(2**19, F32)
    assert refusal(td, "add", row, row[:, None]).code == "RESOURCE_EXHAUSTED"
    assert refusal(td, "broadcast_to", row, shape=[2**19] * 2).code == "RESOURCE_EXHAUSTED"


def test_a_reduction_of_nothing_to_a_terabyte(td):
    assert refusal(td, "sum", np.empty((0, 2**38), F32), axis=0).code == "RESOURCE_EXHAUSTED"


def test_a_result_whose_size_overflows(td):
    column = np.broadcast_to(F32.type(0), (2**32, 1))
    assert refusal(td, "add", column, column.T, dry_run=True).code == "INVALID_ARGUMENT"
