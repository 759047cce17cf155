"""What loading does with a model, and what it says about one that is bad."""

import os
import subprocess
from subprocess import PIPE

import numpy as np
import onnx
import pytest
from harness.lowering import (
    INVALID_ARGUMENT,
    NOT_FOUND,
    RESOURCE_EXHAUSTED,
    UNIMPLEMENTED,
    RefusedError,
    lower_and_run,
    lower_text,
    parse_model,
)
from onnx import helper

X = np.array([1, -2], np.float32)
TABLE = np.random.default_rng(0).standard_normal((320, 64)).astype(np.float32)


def model_of(text, opset=18, functions=""):
    return onnx.parser.parse_model(
        f'<opset_import: ["": {opset}]> g (float[n] x) => (float[] y) {{ {text} }} {functions}'
    )


def function(text):
    return f'<domain: "my", opset_import: ["": 18]> {text}'


def run(folder, model):
    data = model if isinstance(model, bytes) else model.SerializeToString()
    (folder / "model.onnx").write_bytes(data)
    return lower_and_run(folder, [X]).outputs[0].tolist()


def refusal(folder, model, code):
    with pytest.raises(RefusedError) as caught:
        run(folder, model)
    assert caught.value.code == code, caught.value
    return str(caught.value)


def branch(inner):
    return f"""t = Constant<value = bool {{1}}>() y = If(t) <
        then_branch = a () => (float[] p) {{ {inner} }},
        else_branch = b () => (float[] q) {{ q = Neg(x) }}>"""


def test_every_missing_op_and_attribute_is_named_once(tmp_path):
    model = model_of(
        "a = Frob(x) b = Frob(a) c = com.microsoft.FastGelu(b) d = my.F(c) e = Relu<slope = 1>(d)"
        + branch("p = InBranch(e)"),
        functions=function("F (i) => (o) { o = InFunction(i) }"),
    )
    assert refusal(tmp_path, model, UNIMPLEMENTED).strip() == (
        "unsupported ops: 'Frob', 'com.microsoft.FastGelu', 'InFunction', 'InBranch'; "
        "ONNX Runtime's optimiser or quantiser wrote this file, so serve the model from before "
        "that step; unsupported attributes: 'Relu.slope'"
    )


BAD_GRAPHS = {
    "old opset": (model_of("y = Softmax(x)", 10), UNIMPLEMENTED, "opset 10 is not supported"),
    "new opset": (model_of("y = Relu(x)", 99), UNIMPLEMENTED, "opset 99 is not supported"),
    "no such value": (model_of("y = Relu(w)"), INVALID_ARGUMENT, "'w' is used and never defined"),
    "two values": (model_of("y = Relu(x) y = Neg(x)"), INVALID_ARGUMENT, "'y' is defined twice"),
    "cycle": (model_of("a = Add(x, y) y = Neg(a)"), INVALID_ARGUMENT, "depends on itself"),
    "cycle through a branch": (model_of(branch("p = Neg(y)")), INVALID_ARGUMENT, "on itself"),
    "extra input": (model_of("y = Neg(x, x)"), UNIMPLEMENTED, "Neg 'y': input 1 is not supported"),
    "extra output": (model_of("y, z = Neg(x)"), UNIMPLEMENTED, "output 1 is not supported"),
    "missing input": (model_of("y = Add(x)"), INVALID_ARGUMENT, "Add 'y': input 1 is missing"),
    "attribute's type": (model_of("y = Softmax<axis = 0.5>(x)"), INVALID_ARGUMENT, "an integer"),
    "attribute's value": (model_of('y = Gelu<approximate = "z">(x)', 20), UNIMPLEMENTED, '"z"'),
    "a reference outside a function": (
        model_of("y = LeakyRelu<alpha: float = @a>(x)"),
        INVALID_ARGUMENT,
        "'alpha' refers to a function's",
    ),
    "8-bit floats": (model_of("y = Cast<to = 17>(x)"), UNIMPLEMENTED, "float8e4m3fn"),
    "output's dtype": (model_of("y = Shape(x)"), INVALID_ARGUMENT, "'y' is declared as f32"),
    "shapes that do not fit": (
        model_of("w = Constant<value = float[3,1] {1,2,3}>() y = MatMul(x, w)"),
        INVALID_ARGUMENT,
        "MatMul 'y': shapes [2] and [3,1] differ",
    ),
    "recursion": (
        model_of("y = my.F(x)", functions=function("F (i) => (o) { o = my.F(i) }")),
        INVALID_ARGUMENT,
        "nested more than 32 deep",
    ),
    "functions that double": (
        model_of(
            "y = my.F0(x)",
            functions="".join(
                function(f"F{i} (i) => (o) {{ m = my.F{i + 1}(i) o = my.F{i + 1}(m) }}")
                for i in range(30)
            ),
        ),
        RESOURCE_EXHAUSTED,
        "once its functions are inlined",
    ),
}


@pytest.mark.parametrize("name", BAD_GRAPHS)
def test_a_bad_graph_is_refused_with_its_cause(tmp_path, name):
    model, code, words = BAD_GRAPHS[name]
    assert words in refusal(tmp_path, model, code)


def field(number, data):
    length, prefix = len(data), [number << 3 | 2]
    while length > 127:
        prefix.append(length & 127 | 128)
        length >>= 7
    return bytes([*prefix, length]) + data


def test_graphs_nested_too_deep_are_refused(tmp_path):
    graph = b""
    for _ in range(2000):
        graph = field(1, field(5, field(6, graph)))
    assert "nested more than 32 deep" in refusal(tmp_path, field(7, graph), INVALID_ARGUMENT)


@pytest.mark.parametrize(
    ("what", "item"),
    [
        ("nodes", field(1, b"")),
        ("tensors", field(5, b"\x08\x00\x10\x01")),
        ("inputs and outputs of graphs", field(11, b"")),
        ("functions", b"\xca\x01\x00"),
    ],
)
def test_a_long_list_of_tiny_things_is_refused(tmp_path, what, item):
    items = item * (2**18 + 1)
    data = items if what == "functions" else field(7, items)
    assert f"more than 262144 {what}" in refusal(tmp_path, data, INVALID_ARGUMENT)


def test_a_concat_of_too_many_parts_is_refused_before_it_is_planned(tmp_path):
    model = model_of("y = Concat<axis = 0>(x)")
    model.graph.node[0].input.extend(["x"] * 2**18)
    assert "inputs in all, and the limit is 262144" in refusal(tmp_path, model, RESOURCE_EXHAUSTED)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "the file is empty"),
        (b"PK\3\4rest", "PyTorch checkpoint"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!doctype html>", "a web page"),
        (b"\xff" * 64, "corrupt"),
    ],
)
def test_another_kind_of_file_is_named(tmp_path, data, words):
    assert words in refusal(tmp_path, data, INVALID_ARGUMENT)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    data = model_of("y = Neg(x)").SerializeToString()
    for length in range(1, len(data) - 1):
        assert "truncated" in refusal(tmp_path, data[:length], INVALID_ARGUMENT)


def with_weight(**fields):
    model = model_of("y = Add(x, w)")
    model.graph.initializer.add(name="w", data_type=1, **fields)
    return model


def test_a_tensor_that_claims_more_than_it_has_takes_no_memory(tmp_path):
    message = refusal(tmp_path, with_weight(dims=[1 << 40], raw_data=b"abcd"), INVALID_ARGUMENT)
    assert "tensor 'w'" in message
    assert "and 4 are given" in message


def external(location, **more):
    entries = [{"key": key, "value": text} for key, text in {"location": location, **more}.items()]
    return with_weight(dims=[2], data_location=1, external_data=entries)


@pytest.fixture
def folder(tmp_path):
    """A model's folder with data in it, and links to data beside it."""
    folder = tmp_path / "model"
    (folder / "sub").mkdir(parents=True)
    for path in (tmp_path / "outside", tmp_path / "model2", folder / "sub" / "data"):
        path.write_bytes(np.array([10, 20, 30], np.float32).tobytes())
    (folder / "inward").symlink_to("sub/data")
    (folder / "outward").symlink_to("../outside")
    (folder / "sibling").symlink_to("../model2")
    (folder / "up").symlink_to("..")
    os.link(tmp_path / "outside", folder / "hard")
    os.mkfifo(folder / "pipe")
    return folder


def test_external_data_in_the_folder_is_read(folder):
    assert run(folder, external("sub/data")) == [11, 18]
    assert run(folder, external("inward", offset="4", length="8")) == [21, 28]


def test_external_data_stays_in_the_folder(folder):
    for location, words in {
        "../outside": "no '..'",
        "sub/../../outside": "no '..'",
        str(folder.parent / "outside"): "relative path",
        "outward": "leads outside",
        "sibling": "leads outside",
        "up/outside": "leads outside",
        "hard": "hard link",
        "pipe": "not a regular file",
    }.items():
        assert words in refusal(folder, external(location), INVALID_ARGUMENT)
    assert "'gone'" in refusal(folder, external("gone"), NOT_FOUND)
    assert "truncated" in refusal(folder, external("sub/data", offset="8"), INVALID_ARGUMENT)
    assert "count of bytes" in refusal(folder, external("inward", offset="-4"), INVALID_ARGUMENT)


@pytest.mark.parametrize("store", ["../blobs", "..data"], ids=["Hugging Face", "Kubernetes"])
def test_a_model_and_its_data_may_be_links_into_one_folder(folder, store):
    (folder / store / "below").mkdir(parents=True)
    for name in ("b2", "below/b3"):
        (folder / store / name).write_bytes(np.array([10, 20], np.float32).tobytes())
    for name, target in {"model.onnx": "b1", "data": "b2", "lower": "below/b3"}.items():
        (folder / name).symlink_to(f"{store}/{target}")
    assert run(folder, external("data")) == [11, 18]
    for location in ["outward", "sibling", "up/outside"] + ["lower"] * store.endswith("blobs"):
        assert "leads outside" in refusal(folder, external(location), INVALID_ARGUMENT)


def test_a_model_may_lie_under_the_root_of_another_container(folder):
    """KServe links /mnt/models to /proc/PID/root/models, where PID runs the model's image."""
    inside = folder / "inside"
    inside.mkdir()
    (inside / "ours").write_bytes(X.tobytes())  # At that path under our own root.
    script = "mount -t tmpfs none inside && cp -r sub inside && echo mounted && read _"
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    with subprocess.Popen(command, cwd=folder, stdin=PIPE, stdout=PIPE) as image:
        if not image.stdout.readline():
            pytest.skip("this host gives no mount namespace")
        (folder / "mounted").symlink_to(f"/proc/{image.pid}/root{inside}")
        assert run(folder / "mounted", external("sub/data")) == [11, 18]
        assert "'ours'" in refusal(folder / "mounted", external("ours"), NOT_FOUND)
        (folder / "mounted" / "ours").symlink_to(inside / "ours")
        assert "leads outside" in refusal(folder / "mounted", external("ours"), INVALID_ARGUMENT)

        (inside / "model.onnx").touch()
        nested = folder / "nested"
        nested.mkdir()
        (nested / "model.onnx").symlink_to("../mounted/model.onnx")
        (nested / "data").symlink_to(inside / "ours")
        assert "leads outside" in refusal(nested, external("data"), INVALID_ARGUMENT)


def test_nodes_may_come_in_any_order(tmp_path):
    assert run(tmp_path, model_of(branch("p = Add(a, x)") + " a = Abs(b) b = Neg(x)")) == [2, 0]


def test_functions_take_attributes_defaults_and_absent_inputs(tmp_path):
    functions = function(
        "F <a: float = 0.5> (i, low) => (o) { l = my.G<b: float = @a>(i) o = Clip(l, low) }"
    ) + function("G <b> (i) => (o) { o = LeakyRelu<alpha: float = @b>(i) }")
    model = model_of("a = my.F(x) y = my.F<a = 3.0>(a)", functions=functions)
    assert run(tmp_path, model) == [1, -3]


def test_an_initializer_among_the_inputs_is_no_input(tmp_path):
    model = with_weight(dims=[2], float_data=[3, 4])
    model.graph.input.append(helper.make_tensor_value_info("w", 1, [2]))
    assert run(tmp_path, model) == [4, 2]


def test_work_on_weights_is_done_once_and_only_its_result_is_kept(tmp_path):
    text = "c = Cast<to=1>(w); t = Transpose(c); s = Add(t, t); y = MatMul(x, s)"
    half = TABLE.astype(np.float16)
    result, _ = lower_text(tmp_path, text, {"x": TABLE[:3]}, {"w": half})
    np.testing.assert_allclose(result.outputs[0], 2 * TABLE[:3] @ half.T, atol=1e-4)
    assert result.nodes == [["matmul", "f32"]]
    assert result.weight_bytes == TABLE.nbytes


@pytest.mark.parametrize(("precision", "share", "tolerance"), [("f32", 1, 1e-4), ("f16", 2, 0.1)])
def test_tied_weights_are_resident_once(tmp_path, precision, share, tolerance):
    text = "e = Gather(w, i); c = Identity(w); t = Transpose(c); y = MatMul(e, t)"
    result, _ = lower_text(tmp_path, text, {"i": np.array([5, 7])}, {"w": TABLE}, precision)
    np.testing.assert_allclose(result.outputs[0], TABLE[[5, 7]] @ TABLE.T, atol=tolerance)
    assert result.weight_bytes == TABLE.nbytes // share


def test_a_weight_serves_as_both_factors_and_as_an_output(tmp_path):
    square = TABLE[:64]
    text = "p = MatMul(x, w); q = Gemm<transB=1>(p, w); y = MatMul(w, q); z = Identity(w)"
    y, z = lower_text(tmp_path, text, {"x": square}, {"w": square})[0].outputs
    np.testing.assert_allclose(y, square @ square @ square @ square.T, atol=0.01)
    np.testing.assert_array_equal(z, square)


@pytest.mark.parametrize("text", ["y = MatMul(x, column)", "y = Gemm<transB=1>(x, row)"])
def test_a_thin_weight_is_not_padded_to_many_times_its_size(tmp_path, text):
    row = TABLE.reshape(1, -1)
    result, _ = lower_text(tmp_path, text, {"x": row}, {"row": row, "column": row.T})
    np.testing.assert_allclose(result.outputs[0], row @ row.T, rtol=1e-4)
    assert result.weight_bytes == row.nbytes


def test_a_huge_fill_is_never_written_out(tmp_path):
    text = "f = ConstantOfShape<value = float[1] {7}>(s); c = Slice(f, a, b); y = Add(x, c)"
    weights = {"s": [1 << 40], "a": [5], "b": [7]}
    result, _ = lower_text(tmp_path, text, {"x": X}, weights)
    assert result.outputs[0].tolist() == [8, 5]
    assert result.most_taken < 1 << 20


def test_shape_arithmetic_leaves_no_node(tmp_path):
    text = "s = Shape(x); n = ReduceProd(s); h = Div(n, two); c = Concat<axis=0>(two, h);"
    result, _ = lower_text(tmp_path, text + "y = Reshape(x, c)", {"x": TABLE}, {"two": [2]})
    np.testing.assert_array_equal(result.outputs[0], TABLE.reshape(2, -1))
    assert result.nodes == [["reshape", "f32"]]


def test_a_shape_may_come_from_a_small_input_but_not_a_large_one(tmp_path):
    text = "n = ReduceSum(lengths); y = Expand(x, n)"
    inputs = {"x": X[:1], "lengths": np.array([1, 2])}
    assert lower_text(tmp_path, text, inputs, {})[0].outputs[0].tolist() == [1, 1, 1]
    with pytest.raises(RefusedError, match=r"i64\[70000\], which is too large to read"):
        lower_text(tmp_path, text, {**inputs, "lengths": np.ones(70000, np.int64)}, {})


@pytest.mark.slow
def test_loops_in_loops_end_at_the_limit_of_work(tmp_path):
    text = "y = Neg(x)"
    for _ in range(4):
        text = f'y = Loop(trips, "", x) <body = b (i, c, x) => (c, y) {{ {text} }}>'
    model, _ = parse_model(text, {}, {"trips": np.int64(4000)})
    model.graph.input.append(helper.make_tensor_value_info("x", 1, [2]))
    assert "working out the graph's shapes" in refusal(tmp_path, model, RESOURCE_EXHAUSTED)
