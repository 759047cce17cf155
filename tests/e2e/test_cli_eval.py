"""`tensorctl eval` reads an expression as Python does, and computes what NumPy would."""

import json
import re

import numpy as np
import pytest
from harness.mock import Mock
from harness.tensorctl import NUMPY_DTYPES, Tensorctl, assert_same

# Every result is exact in these, so it can be compared bit for bit.
VALUES = {
    "a": np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 7,
    "b": np.array([2, -4, 0.5, 8], np.float32),
    "n": np.array([7, -7, 0, 3], np.int64),
    "m": np.array([[True, False], [False, True]]),
    "k": 2,
}
IN_PYTHON = {
    **{name: getattr(np, name) for name in ("sum", "max", "where", "abs", "permute_dims")},
    **NUMPY_DTYPES,
    "reshape": lambda x, shape: x.reshape(shape),
    "cast": lambda x, dtype: x.astype(dtype),
    "true": True,
    "false": False,
    "inf": np.inf,
}


@pytest.fixture(scope="module")
def ctl(daemon, tmp_path_factory):
    folder = tmp_path_factory.mktemp("eval")
    for name, value in VALUES.items():
        np.save(folder / f"{name}.npy", value)
    return Tensorctl(daemon.address, folder)


def bindings(expression):
    names = set(re.findall(r"\b\w\b", expression)) & set(VALUES)
    return ["k=2" if name == "k" else f"{name}={name}.npy" for name in sorted(names)]


@pytest.mark.parametrize(
    "expression",
    [
        "a - b - 1 + a * b / 4",
        "-n ** 2 - -n + 2 ** 3 ** 2 * +n",
        "n // 2 * 10 + n % -3 + n / 2",
        "a // 2.5 + a % -2",
        "(a < b) != (a + 1 >= b * 2)",
        "where(n == 0, n <= 3, n > -1)",
        "b * (1 / k ** k) + 2 ** -1",
        "b * (7 // -2) + 7 % -2 + -7.5 // 2 + -7.5 % 2 + (1 < 1.5) + (True + True)",
        "n + (0x1_f + 0o17 + 0b11 + 1_000 + 00) + (.5 + 2. + 1e1 + 25E-2)",
        "n * 0 + -9223372036854775808",
        "sum(abs(a), axis=(0, -1), keepdims=True)",
        "sum(a,\n  axis=(1,), keepdims=false,) + sum(a, axis=(k - 1)) + max(a, axis=None)",
        "sum(a, 1) + sum(b, axis=(), keepdims=true) + sum(n, axis=(0,), dtype=f32)",
        "cast(n, dtype='float16') + cast(n, dtype=i8)",
        "permute_dims(reshape(a, shape=[k * 3, -1]), axes=(1, 0)) < inf",
        "a[1:, ::-1, 1:-1]",
        "a[:99, -2:None, 3:0:-k][::-1]",
        "a[..., ::2] + a[:, ..., 1::2][...]",
        "a[-1, :, 2] * a[0][k, -2,]",
        "a[0, ..., -1]",
        "m[1]",
        "a[5:]",
        "2 * n @ permute_dims(n) - 1",
        "a",
        "7 / 2",
        "2 ** 63",
        "k > 1",
    ],
)
def test_it_means_what_it_does_in_python(ctl, expression):
    want = eval(f"({expression})", {**IN_PYTHON, **VALUES})
    got = ctl.json("eval", expression, *bindings(expression))
    assert_same(np.array(got["values"], NUMPY_DTYPES[got["dtype"]]).reshape(got["shape"]), want)


@pytest.mark.parametrize(
    ("expression", "column", "cause"),
    [
        ("", 1, "expected a value, and found the end"),
        ("a +* 2", 4, "expected a value, and found '*'"),
        ("(a + 1", 7, "expected an operator or ')'"),
        ("a 2", 3, "expected an operator"),
        ("a + bias", 5, "the name 'bias' is not bound"),
        ("a ^ 2", 3, "a ** b"),
        ("np.sum(a)", 3, "no methods or modules"),
        ("a + @w", 5, "b=@bias"),
        ("0 < a < 1", 7, "cannot be chained"),
        ("a \N{MINUS SIGN} 1", 3, "not printable ASCII"),
        ("a \x1b[2J", 3, "not printable ASCII"),
        ("a * 2x", 5, "'2x' is not a number"),
        ("a * 010", 5, "leading zero"),
        ("a + 18446744073709551616", 5, "64 bits"),
        ("a + 10 ** 20", 8, "64 bits"),
        ("a * (1 / 0)", 8, "division by zero"),
        ("a * (-8) ** 0.5", 10, "not a real number"),
        ("reshape(a, (2, 3))", 14, "shape=(2,3)"),
        ("sum(axis=0, a)", 13, "inputs come before attributes"),
        ("sum(a, axis=0, axis=1)", 16, "given twice"),
        ("sum(a, axis=a)", 13, "cannot be a tensor"),
        ("cast(a, dtype='f32)", 15, "not closed"),
        ("a[::0]", 5, "cannot be zero"),
        ("a[a > 0]", 5, "only integers"),
        ("a[:, None]", 6, "cannot add an axis"),
        ("a[]", 3, "an index or a slice"),
        pytest.param("(" * 50000 + "a", 202, "nested more than 200 deep", id="parentheses"),
        pytest.param("f(" * 40000 + "a", 403, "nested more than 200 deep", id="calls"),
        pytest.param("-" * 90000 + "a", 202, "nested more than 200 deep", id="signs"),
        pytest.param("a**" * 30000 + "a", 604, "nested more than 200 deep", id="powers"),
        pytest.param("a[" * 40000, 403, "nested more than 200 deep", id="subscripts"),
        pytest.param("a+" * 60000 + "a", 100001, "longer than 100000", id="long"),
    ],
)
def test_a_mistake_is_pointed_at(expression, column, cause):
    err = Tensorctl("unix:absent").fails("eval", expression, "a=[1]", status=2)
    message, shown, marks, _ = err.splitlines()
    assert message.startswith(f"tensorctl: column {column}: ") and cause in message
    assert shown.isprintable() and len(shown) <= 80
    at = expression[column - 1 : column].encode("ascii", "replace").decode().replace("\x1b", "?")
    assert shown[marks.index("^") :][:1] == at


def test_a_mistake_on_a_later_line():
    err = Tensorctl("unix:absent").fails("eval", "sum(\n  a + oops)", "a=[1]", status=2)
    assert "line 2, column 7: " in err and "\n    a + oops)\n        ^~~~\n" in err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a a=[1] b=[2]", "'b' is bound, but the expression does not use it"),
        ("a a=[1] a=[2]", "'a' is bound twice"),
        ("a + 1 a=[1]", "'+' is not NAME=INPUT"),
        ("a a=", "'a=' is not NAME=INPUT"),
        ("a a.npy", "'a.npy' is not NAME=INPUT"),
        ("True True=[1]", "cannot be bound"),
        ("a a=[1] --keep x -o x.npy", "not both"),
        ("--dryrun a a=[1]", "unknown flag '--dryrun'"),
    ],
)
def test_wrong_usage_sends_nothing(words, cause):
    with Mock() as mock:
        assert cause in Tensorctl(mock.address).fails("eval", *words.split(), status=2)
    assert not mock.received


@pytest.mark.parametrize(
    ("expression", "code", "start"),
    [
        ("-b + (a[0] * m) + 1", "INVALID_ARGUMENT", "column 12, in 'a[0] * m': mul: shapes"),
        ("a + m", "INVALID_ARGUMENT", "column 3, in 'a + m': add: shapes"),
        ("2 * sigmod(a)", "NOT_FOUND", "column 5, in 'sigmod(a)': "),
        ("sigmod(a)", "NOT_FOUND", "column 1, in 'sigmod(a)': "),
        ("1 + a[2]", "INVALID_ARGUMENT", "column 6, in 'a[2]': an index is out of range"),
        ("1 + a[-3]", "INVALID_ARGUMENT", "column 6, in 'a[-3]': an index is out of range"),
        ("a[:0, 9]", "INVALID_ARGUMENT", "column 2, in 'a[:0, 9]': an index is out of range"),
        ("b[:, :] + 1", "INVALID_ARGUMENT", "column 2, in 'b[:, :]': slice: "),
        ("(n + 1) // n * 2", "INVALID_ARGUMENT", "column 9, in '(n + 1) // n': "),
    ],
)
def test_the_daemons_error_names_the_piece(ctl, expression, code, start):
    out, err = ctl.finish(ctl.start("eval", expression, *bindings(expression), "--json"), status=1)
    error = json.loads(out)["error"]
    assert error["code"] == code and error["message"].startswith(start)
    message, shown, marks = err.splitlines()
    assert error["message"] in message and "node" not in message
    assert shown == f"  {expression}" and f"column {marks.index('^') - 1}," in start


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_an_index_changes_no_element(ctl, dtype):
    kind = np.dtype(NUMPY_DTYPES[dtype]).kind
    if kind in "iu":
        row = f"[{np.iinfo(NUMPY_DTYPES[dtype]).min},{np.iinfo(NUMPY_DTYPES[dtype]).max}]"
    else:
        row = "[false,true]" if kind == "b" else "[nan,-0.0,-inf]"
    got = ctl("eval", "a[-1]", f"a={dtype}:[{row}]", "--json")
    assert got == ctl("eval", "a", f"a={dtype}:{row}", "--json")


def test_an_error_about_an_input_names_its_binding(ctl):
    err = ctl.fails("eval", "k * a + w", "k=2", "a=[1]", "w=@absent")
    assert "column 9, in 'w': there is no tensor named 'absent'" in err
    err = ctl.fails("eval", "cast(a,\n  dtype='f7')", "a=[1]")
    assert "column 1, in 'cast(a, dtype='f7')': cast: " in err


def test_the_deepest_and_a_long_expression(ctl):
    assert ctl.json("eval", "abs(" * 200 + "x" + ")" * 200, "x=[-3]")["values"] == [3]
    assert ctl.json("eval", "x" + "+x" * 3000, "x=[2]")["values"] == [6002]


def test_fusion_shows_in_a_dry_run_and_changes_no_bit(ctl):
    np.save(ctl.folder / "x.npy", np.random.default_rng(1).standard_normal((64, 300), np.float32))
    words = ["eval", "sum(gelu(x * 1.5 + 1) * x, axis=1)", "x=x.npy"]
    assert ctl.json(*words) == ctl.json(*words, "--unfused")
    fused, apart = ctl.json(*words, "--dry-run"), ctl.json(*words, "--dry-run", "--unfused")
    assert (fused["dtype"], fused["shape"], fused["device"]) == ("f32", [64], "cpu")
    assert 0 < fused["peak_bytes"] < apart["peak_bytes"]
    assert len(fused["plan"].splitlines()) < len(apart["plan"].splitlines())
    text = ctl(*words, "--dry-run")
    assert text.startswith(f"f32 [64] on cpu (dry run)\n{fused['plan']}peak memory: ")
