"""What the Python client puts on the wire and takes off it, as stock protobuf reads it."""

import array
import enum
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import tensord
from harness.mock import Mock, stock_messages

BF16 = np.dtype(ml_dtypes.bfloat16)
GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture
def mock():
    with Mock() as running:
        yield running


@pytest.fixture
def td(mock):
    with tensord.connect(mock.address) as client:
        yield client


class HasArray:
    def __init__(self, value):
        self.value = value

    def __array__(self, dtype=None, copy=None):
        return self.value


def swapped(values):
    bits = f"u{values.itemsize}"
    return values.view(bits).byteswap().view(values.dtype.newbyteorder())


INPUTS = {
    "row-major": (GRID, "f32", GRID),
    "Fortran order": (np.asfortranarray(GRID), "f32", GRID),
    "strided and reversed": (GRID[::-1, :, ::2], "f32", GRID[::-1, :, ::2].copy()),
    "broadcast": (np.broadcast_to(np.int16(7), (2, 3)), "i16", np.full((2, 3), 7, "i2")),
    "big-endian": (GRID.astype(">f8").T, "f64", GRID.astype("f8").T),
    "big-endian rank 0": (np.array(258, ">u2"), "u16", np.array(258, "u2")),
    "unaligned": (np.frombuffer(b"\0" + GRID.tobytes(), "f4", offset=1), "f32", GRID.ravel()),
    "field of a record": (np.array([(1, 2.5)] * 3, "u1,f8")["f1"], "f64", np.full(3, 2.5)),
    "empty": (np.empty((2, 0, 3), "u8"), "u64", np.empty((2, 0, 3), "u8")),
    "bf16": (GRID.astype(BF16).T, "bf16", GRID.T.astype(BF16)),
    "big-endian bf16": (swapped(GRID.astype(BF16)), "bf16", GRID.astype(BF16)),
    "long long": (np.array([1], np.longlong), "i64", np.array([1], "i8")),
    "list of ints": ([[1, 2], [3, 4]], "i64", np.array([[1, 2], [3, 4]], "i8")),
    "tuple of floats": ((1, 2.5), "f64", np.array([1, 2.5])),
    "list of bools": ([True, False], "bool", np.array([True, False])),
    "np.float64": (np.float64(1.5), "f64", np.array(1.5)),
    "np.int8": (np.int8(-3), "i8", np.array(-3, "i1")),
    "np.bool_": (np.True_, "bool", np.array(True)),
    "bf16 scalar": (ml_dtypes.bfloat16(2), "bf16", np.array(2, BF16)),
    "__array__": (HasArray(GRID), "f32", GRID),
    "subclass": (GRID.view(np.recarray), "f32", GRID),
    "buffer": (array.array("h", [1, 2]), "i16", np.array([1, 2], "i2")),
}


@pytest.mark.parametrize(("given", "name", "want"), INPUTS.values(), ids=INPUTS)
def test_an_input_travels_row_major_and_comes_back_as_an_ordinary_array(
    td, mock, given, name, want
):
    got = td.call("echo", given)
    tensor = mock.received[0].call.inputs[0].tensor
    assert (tensor.dtype, tuple(tensor.shape), tensor.data) == (name, want.shape, want.tobytes())
    assert type(got) is np.ndarray
    assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())
    assert got.flags.writeable and got.flags.aligned and got.flags.c_contiguous
    assert got.flags.owndata


@pytest.mark.parametrize(
    ("value", "field"),
    [
        (True, "bool_value"),
        (False, "bool_value"),
        (0, "int_value"),
        (-(2**63), "int_value"),
        (2**63 - 1, "int_value"),
        (2**63, "uint_value"),
        (2**64 - 1, "uint_value"),
        (enum.IntEnum("Level", "LOW").LOW, "int_value"),
        (0.0, "float_value"),
        (-np.inf, "float_value"),
    ],
)
def test_a_python_number_is_weak_and_keeps_its_place(td, mock, value, field):
    td.call("echo", GRID, value, GRID)
    inputs = mock.received[0].call.inputs
    assert [operand.WhichOneof("value") for operand in inputs] == ["tensor", "scalar", "tensor"]
    assert inputs[1].scalar.WhichOneof("value") == field
    assert getattr(inputs[1].scalar, field) == value


MASKED = np.ma.masked_array([1.0, 2.0], [True, False])
BAD_INPUTS = {
    "above u64": (2**64, "18446744073709551616 does not fit in 64 bits"),
    "below i64": (-(2**63) - 1, "does not fit in 64 bits"),
    "too long to print": (10**5000, "16610 bits"),
    "wide integer in a list": ([2**64], "beyond 64 bits"),
    "long complex": (np.ones(2, np.clongdouble), "complex256 is not supported"),
    "object": (np.array([{}]), "dtype object"),
    "None": ([None], "None"),
    "string": ("a.npy", "text"),
    "date": (np.datetime64("2020-01-01"), "datetime64"),
    "record": (np.zeros(2, "u1,u1"), "is not supported"),
    "float8": (np.zeros(2, ml_dtypes.float8_e4m3fn), "float8_e4m3fn is not supported"),
    "masked": (MASKED, "mask"),
    "masked rows": ([[MASKED, MASKED]], "mask"),
    "masked behind __array__": (HasArray(MASKED), "mask"),
    "ragged": ([[1], [2, 3]], "inhomogeneous"),
}


@pytest.mark.parametrize(("value", "cause"), BAD_INPUTS.values(), ids=BAD_INPUTS)
def test_a_bad_input_is_named_and_nothing_is_sent(td, mock, value, cause):
    with pytest.raises(tensord.Error, match=f"^add: input 1: .*{cause}") as caught:
        td.call("add", GRID, value)
    assert (caught.value.code, caught.value.reason) == ("INVALID_ARGUMENT", "BAD_REQUEST")
    assert not mock.received


def int_list(*values):
    return {"list_value": {"items": [{"int_value": value} for value in values]}}


@pytest.mark.parametrize(
    ("value", "want"),
    [
        (0, {"int_value": 0}),
        (np.int32(-1), {"int_value": -1}),
        (np.uint64(2**63), {"uint_value": 2**63}),
        (np.array(2, ">i4"), {"int_value": 2}),
        (False, {"bool_value": False}),
        (np.True_, {"bool_value": True}),
        (np.float32(0.5), {"float_value": 0.5}),
        (ml_dtypes.bfloat16(0.5), {"float_value": 0.5}),
        ((0, np.int64(-1)), int_list(0, -1)),
        ([2], int_list(2)),
        (range(2), int_list(0, 1)),
        (np.array([1, 2]), int_list(1, 2)),
        ((), int_list()),
        ("float32", {"string_value": "float32"}),
        (np.dtype(">i2"), {"string_value": "i16"}),
        (np.float16, {"string_value": "f16"}),
        (ml_dtypes.bfloat16, {"string_value": "bf16"}),
        (bool, {"string_value": "bool"}),
        (float, {"string_value": "f64"}),
    ],
    ids=repr,
)
def test_attributes(td, mock, value, want):
    td.call("echo", GRID, op=value, absent=None)
    assert dict(mock.received[0].call.attrs) == {"op": stock_messages().Attribute(**want)}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"axis": [[0]]}, "attribute axis: expected a number, got list"),
        ({"axis": {0}}, "attribute axis: .* got set"),
        ({"axis": np.timedelta64(1, "ns")}, "attribute axis: dtype timedelta64"),
        ({"alpha": 2**70}, "attribute alpha: .* 64 bits"),
        ({"dtype": np.clongdouble}, "attribute dtype: dtype complex256"),
        ({"dtype": "\udc80"}, "attribute dtype: .*surrogate"),
        ({"device": 0}, "device: expected a string, got int"),
        ({"require": True}, "require: expected a string, got bool"),
        ({"timeout": "2"}, "timeout must be a number"),
        ({"timeout": np.nan}, "timeout must be a number"),
    ],
)
def test_a_bad_keyword_is_named(td, keywords, message):
    with pytest.raises(tensord.Error, match=message):
        td.call("sum", GRID, **keywords)


def test_options_are_fields_and_not_attributes(mock):
    with tensord.connect(mock.address, device="cuda:1") as td:
        td.call("echo", GRID, require="exact", timeout=60)
        td.call("echo", GRID, require=["exact", "deterministic"], device="cpu", timeout=np.inf)
    sent = [(r.call.device, list(r.call.require), len(r.call.attrs)) for r in mock.received]
    assert sent == [("cuda:1", ["exact"], 0), ("cpu", ["exact", "deterministic"], 0)]


def test_a_dry_run_sends_no_elements_apart_from_axes(td, mock):
    terabyte = np.broadcast_to(np.float32(0), (2**19, 2**19))
    plan = td.call("echo", terabyte, np.array([1], "i1"), GRID, dry_run=True)
    request = mock.received[0].call
    assert request.dry_run
    assert [operand.tensor.data for operand in request.inputs] == [b"", b"\1", b""]
    assert plan.dtypes == (np.float32, np.int8, np.float32)
    assert plan.shapes == (terabyte.shape, (1,), GRID.shape)


def test_only_a_message_over_64_kib_announces_its_length(td, mock):
    for count in range(65_500, 65_520):
        td.call("echo", np.zeros(count, "u1"))
    announced = {len(r.message): r.headers.get("tensord-bytes") for r in mock.received}
    assert (announced[65_536], announced[65_537]) == (None, "65537")


def test_a_result_may_pass_4_mib(td):
    values = np.arange(2**21, dtype="f4")
    assert np.array_equal(td.call("echo", values), values)


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
@pytest.mark.parametrize("order", "CF")
def test_tensor_bytes_are_copied_once_each_way(dtype, order):
    values = np.ones((1024, 1024), dtype, order)
    reply = stock_messages().CallReply(
        outputs=[{"dtype": "f32", "shape": values.shape, "data": bytes(values.nbytes)}]
    )
    reply = reply.SerializeToString()

    class Channel:
        def request(self, *_):
            return reply

    tracemalloc.start()
    try:
        tensord.Client(Channel(), None).call("relu", values)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert values.nbytes <= peak < 1.1 * values.nbytes


def test_a_reply_may_order_its_fields_freely_and_add_new_ones(td, mock):
    messages = stock_messages()
    tensor = b"".join(
        messages.Tensor(**field).SerializeToString()
        for field in ({"data": b"\1\2"}, {"shape": [2]}, {"dtype": "u8"})
    )
    unknown = b"\xf8\x07\x81\x01" + b"\xf9\x07" + bytes(8) + b"\xfd\x07" + bytes(4)
    mock.answer = lambda *_: unknown + bytes([0x0A, len(tensor)]) + tensor + unknown
    assert td.call("any").tolist() == [1, 2]


@pytest.mark.parametrize(
    ("reply", "code", "cause"),
    [
        ({"dtype": "f32", "shape": [2], "data": bytes(7)}, "INTERNAL", "7 bytes"),
        ({"dtype": "f32", "shape": [2**40]}, "INTERNAL", "0 bytes"),
        ({"dtype": "u8", "shape": [-1, -1], "data": b"\0"}, "INTERNAL", "-1"),
        ({"dtype": "f128"}, "UNIMPLEMENTED", "f128"),
        (b"\x0a\x05\x00", "INTERNAL", "past the end"),
        (b"\x0a\x80", "INTERNAL", "does not end"),
        (b"\x0b", "INTERNAL", "wire type"),
        (b"\x12\x01\xff", "INTERNAL", "malformed"),
    ],
)
def test_a_bad_reply_is_an_error(td, mock, reply, code, cause):
    if isinstance(reply, dict):
        reply = stock_messages().CallReply(outputs=[reply]).SerializeToString()
    mock.answer = lambda *_: reply
    with pytest.raises(tensord.Error, match=cause) as caught:
        td.call("any")
    assert caught.value.code == code
