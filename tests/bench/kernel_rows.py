"""The rows of the CPU kernel benchmark: the same work for tensord, NumPy and PyTorch.

A row runs at each of SIZES. Its texts may use n, that size, and its square root s. A peer is a
statement in the fastest form that its library has. It fills `out`, or where the library cannot do
that as fast, sets `new`. `tmp` is a second kept array like the first input.
"""

from collections.abc import Iterator
from dataclasses import dataclass

SIZES = {"16": 16, "4 Ki": 1 << 12, "256 Ki": 1 << 18, "16 Mi": 1 << 24}


@dataclass
class Row:
    label: str
    # Of a, b and c, such as "f32[s,s]T; i64[n]<s". After the shape, T is transposed, + positive,
    # 1 of magnitude one, 0 all zeros, ^ sorted, and <X gives integers from 0 up to X.
    inputs: str
    ours: str
    numpy: str | None
    torch: str | None
    waits_for_memory: bool = False
    least: int = 0  # The smallest size at which its shapes make sense.
    repeatable: bool = True  # The libraries give the same values.


def simple(op: str, dtype: str, arity: int = 1, peers: str = "", data: str = "", **more) -> Row:
    """An op that all three have. peers is "NUMPY TORCH" where their names differ from ours."""
    numpy, torch = (peers or f"{op} {op}").split()
    names = ", ".join("abc"[:arity])
    return Row(
        f"{op} {dtype}",
        "; ".join([f"{dtype}[n]{data}"] * arity),
        f"{op}({names})",
        None if dtype == "bf16" or numpy == "-" else f"np.{numpy}({names}, out=out)",
        f"torch.{torch}({names}, out=out)",
        **more,
    )


def binary() -> Iterator[Row]:
    for dtype in ("f32", "f64", "f16", "bf16", "i32", "i64", "u8"):
        yield simple("add", dtype, 2, waits_for_memory=True)
    for dtype in ("f32", "bf16", "i32"):
        yield simple("mul", dtype, 2, "multiply mul", waits_for_memory=True)
    yield simple("div", "f32", 2, "divide div", waits_for_memory=True)
    yield simple("maximum", "f32", 2, waits_for_memory=True)
    yield simple("true_div", "i32", 2, "divide div")
    for dtype in ("f32", "i32", "i64"):
        yield simple("floor_div", dtype, 2, "floor_divide floor_divide")
        yield simple("remainder", dtype, 2)
    yield simple("bitwise_xor", "i32", 2, waits_for_memory=True)
    yield simple("logical_and", "bool", 2)


def layouts() -> Iterator[Row]:
    for label, inputs in {
        "f32 + a row": "f32[s,s]; f32[s]",
        "f32 + a column": "f32[s,s]; f32[s,1]",
        "f32 + a row of 4": "f32[n//4,4]; f32[4]",
        "f32 + transposed": "f32[s,s]; f32[s,s]T",
        "bf16 + transposed": "bf16[s,s]; bf16[s,s]T",
        "f32 + u8": "f32[n]; u8[n]",
        "f32 + bf16": "f32[n]; bf16[n]",
        "i32 + i64": "i32[n]; i64[n]",
    }.items():
        numpy = None if "bf16" in inputs else "np.add(a, b, out=out)"
        yield Row(label, inputs, "add(a, b)", numpy, "torch.add(a, b, out=out)")
    for op, dtype, numpy, torch in (
        ("add_scalar", "f32", "np.add(a, 1.5, out=out)", "add"),
        ("scale", "bf16", None, "mul"),
    ):
        peer = f"torch.{torch}(a, 1.5, out=out)"
        yield Row(f"{op} {dtype}", f"{dtype}[n]", f"{op}(a, 1.5)", numpy, peer, True)
    copies = "np.copyto(out, a{}, casting='unsafe')", "out.copy_(a{})"
    for source, target in (("f32", "f16"), ("f32", "bf16"), ("u8", "f32"), ("f32", "i32")):
        ours, peers = f"cast(a, dtype='{target}')", (each.format("") for each in copies)
        yield Row(f"cast {source} to {target}", f"{source}[n]", ours, *peers, True)
    for label, ours, view in (
        ("transpose f32", "permute_dims(a)", ".T"),
        ("every second column f32", "slice(a, step=[1, 2])", "[:, ::2]"),
    ):
        yield Row(label, "f32[s,s]", ours, *(each.format(view) for each in copies))


def math() -> Iterator[Row]:
    for dtype in ("f32", "f64"):
        for op in ("exp", "log", "sqrt", "sin"):
            yield simple(op, dtype, data="+")
        yield simple("pow", dtype, 2, "power pow", "+")
    yield simple("exp", "bf16")
    yield simple("erf", "f32", peers="- erf")
    yield simple("log1p", "f32", data="+")
    yield simple("atan2", "f32", 2, "arctan2 atan2")
    yield simple("abs", "i32", waits_for_memory=True)
    yield simple("round", "f32", peers="rint round", waits_for_memory=True)
    for dtype, power in (("f32", 2), ("f32", 1.7), ("i32", 3)):
        peers = f"np.power(a, {power}, out=out)", f"torch.pow(a, {power}, out=out)"
        yield Row(f"pow {dtype} to {power}", f"{dtype}[n]+", f"pow(a, {power})", *peers)
    yield simple("add", "c64", 2, waits_for_memory=True)
    yield simple("mul", "c64", 2, "multiply mul")
    yield simple("abs", "c64")


def comparisons() -> Iterator[Row]:
    for dtype in ("f32", "i64", "u8"):
        yield simple("less", dtype, 2, "less lt", waits_for_memory=True)
    peers = "np.less(a, 100, out=out)", "torch.lt(a, 100, out=out)"
    yield Row("less i32 than 100", "i32[n]", "less(a, 100)", *peers)
    for dtype in ("f32", "bf16"):
        inputs, peer = f"bool[n]; {dtype}[n]; {dtype}[n]", "torch.where(a, b, c, out=out)"
        yield Row(f"where {dtype}", inputs, "where(a, b, c)", "new = np.where(a, b, c)", peer)
    peers = "a.clip(-1, 1, out=out)", "torch.clamp(a, -1, 1, out=out)"
    yield Row("clip f32", "f32[n]", "clip(a, -1, 1)", *peers, True)


SIGMOID = "np.exp(np.negative(a, out=out), out=out); out += 1; np.divide({}, out, out=out)"
GELU = (
    "np.multiply({0}, {0}, out=out); out *= 0.035677408; out += 0.79788456; out *= {0}; "
    "np.tanh(out, out=out); out += 1; out *= {0}; out *= 0.5"
)
TORCH_GELU = "nn.gelu({}, approximate='tanh', out=out)"


def activations() -> Iterator[Row]:
    for op, dtypes, numpy, torch in (
        ("relu", "f32 bf16", "np.maximum(a, 0, out=out)", "torch.clamp_min(a, 0, out=out)"),
        ("gelu", "f32 bf16", GELU.format("a"), TORCH_GELU.format("a")),
        ("gelu_erf", "f32", None, "nn.gelu(a, out=out)"),
        ("sigmoid", "f32 f64", SIGMOID.format(1), "torch.sigmoid(a, out=out)"),
        ("silu", "f32 bf16", SIGMOID.format("a"), "nn.silu(a, out=out)"),
        ("tanh", "f32", "np.tanh(a, out=out)", "torch.tanh(a, out=out)"),
    ):
        for dtype in dtypes.split():
            peer = None if dtype == "bf16" else numpy
            yield Row(f"{op} {dtype}", f"{dtype}[n]", f"{op}(a)", peer, torch, op == "relu")


def chains() -> Iterator[Row]:
    pair = "f32[n]; f32[n]"
    numpy = "np.maximum(np.add(a, b, out=out), 0, out=out)"
    torch = "torch.add(a, b, out=out).relu_()"
    yield Row("relu(a + b)", pair, "fused_add_relu(a, b)", numpy, torch, True)
    numpy = "np.add(np.multiply(a, 1.5, out=out), np.multiply(b, 0.5, out=tmp), out=out)"
    torch = "torch.mul(a, 1.5, out=out).add_(b, alpha=0.5)"
    ours = "fused_scale_add(a, b, alpha=1.5, beta=0.5)"
    yield Row("1.5 a + 0.5 b", pair, ours, numpy, torch, True)
    numpy = f"np.multiply(a, 1.5, out=tmp); tmp += b; {GELU.format('tmp')}; out *= b"
    torch = TORCH_GELU.format("torch.add(b, a, alpha=1.5, out=out)") + ".mul_(b)"
    ours = "mul(gelu(add(mul(a, 1.5), b)), b)"
    yield Row("gelu(1.5 a + b) b", pair, ours, numpy, torch)
    yield Row("gelu(1.5 a + b) b, bf16", "bf16[n]; bf16[n]", ours, None, torch)
    numpy = "np.dot(np.subtract(a, b, out=tmp), tmp, out=out)"
    torch = "torch.dot(torch.sub(a, b, out=tmp), tmp, out=out)"
    yield Row("sum((a - b)²)", pair, "sum(square(sub(a, b)))", numpy, torch, True)


def reductions() -> Iterator[Row]:
    def row(op: str, dtype: str, place: str = "", shape: str = "n", axis: int = 0) -> Row:
        numpy = {"sum": "add.reduce", "max": "maximum.reduce", "prod": "multiply.reduce"}
        data = {"prod": "1", "any": "0"}.get(op, "")  # No overflow, and no early end.
        return Row(
            f"{op} {dtype}{place and ', '}{place}",
            f"{dtype}[{shape}]{data}",
            f"{op}(a, axis={axis})",
            None if dtype == "bf16" else f"np.{numpy.get(op, op)}(a, axis={axis}, out=out)",
            f"torch.{'amax' if op == 'max' else op}(a, {axis}, out=out)",
            waits_for_memory=dtype != "bool",
        )

    for op in ("sum", "mean", "prod", "max", "argmax"):
        yield row(op, "f32")
    yield from (row("sum", "bf16"), row("sum", "i32"), row("max", "i32"), row("any", "bool"))
    for op in ("sum", "max", "argmax"):
        yield row(op, "f32", "outer", "s,s", 0)
        yield row(op, "f32", "inner", "s,s", 1)
    yield row("sum", "bf16", "inner", "s,s", 1)
    yield row("sum", "f32", "middle", "s//2,s//2,4", 1)
    yield row("sum", "f32", "inner of 4", "n//4,4", 1)
    yield row("sum", "f32", "outer of 4", "4,n//4", 0)
    yield row("sum", "f32", "long outer", "n//4,4", 0)
    peers = "a.var(1, out=out)", "torch.var(a, 1, correction=0, out=out)"
    yield Row("var f32, inner", "f32[s,s]", "var(a, axis=1)", *peers)
    for dtype, place, axis in (("f32", "inner", 1), ("f32", "outer", 0), ("i64", "inner", 1)):
        peers = f"np.add.accumulate(a, {axis}, out=out)", f"torch.cumsum(a, {axis}, out=out)"
        ours = f"cumulative_sum(a, axis={axis})"
        yield Row(f"cumulative_sum {dtype}, {place}", f"{dtype}[s,s]", ours, *peers)


def networks() -> Iterator[Row]:
    def row(label: str, inputs: str, ours: str, torch: str, **more) -> Row:
        return Row(label, inputs, ours, None, f"new = F.{torch}", **more)

    for label, inputs in {
        "f32": "f32[s,min(s,512)]; f32[min(s,512),min(s,1024)]",
        "bf16": "bf16[s,min(s,512)]; bf16[min(s,512),min(s,1024)]",
        "f32, by transposed": "f32[s,min(s,512)]; f32[min(s,1024),min(s,512)]T",
        "f32, by a vector": "f32[s,s]; f32[s]",
        "f32, of a vector": "f32[1,s]; f32[s,s]",
    }.items():
        numpy = None if label == "bf16" else "np.matmul(a, b, out=out)"
        yield Row(f"matmul {label}", inputs, "matmul(a, b)", numpy, "torch.matmul(a, b, out=out)")
    for dtype in ("f32", "bf16"):
        x = f"{dtype}[s,s]"
        yield Row(f"softmax {dtype}", x, "softmax(a)", None, "torch.softmax(a, 1, out=out)")
        inputs = f"{x}; {dtype}[s]; {dtype}[s]"
        yield row(f"layer_norm {dtype}", inputs, "layer_norm(a, b, c)", "layer_norm(a, (s,), b, c)")
    yield row("rms_norm f32", "f32[s,s]; f32[s]", "rms_norm(a, b)", "rms_norm(a, (s,), b, 1e-5)")
    image, least = "f32[1,64,s//16,s//16]", SIZES["4 Ki"]
    for label, weights, groups in (("3x3", "64,64,3,3", 1), ("depthwise", "64,1,3,3", 64)):
        ours, peer = (f"{op}(a, b, padding=1, groups={groups})" for op in ("conv", "conv2d"))
        yield row(f"conv f32, {label}", f"{image}; f32[{weights}]", ours, peer, least=least)
    yield row("max_pool f32", image, "max_pool(a, window=2)", "max_pool2d(a, 2)", least=least)
    heads, peer = "; ".join(["f32[1,8,s//4,64]"] * 3), "scaled_dot_product_attention(a, b, c)"
    yield row("attention f32", heads, "attention(a, b, c)", peer, least=least)


def indexing() -> Iterator[Row]:
    for label, inputs in {"elements": "f32[n]; i64[n]<n", "rows": "f32[s,s]; i64[s]<s"}.items():
        peers = "a.take(b, 0, out, 'wrap')", "torch.index_select(a, 0, b, out=out)"
        yield Row(f"take f32, {label}", inputs, "take(a, b, axis=0)", *peers)
    peers = "np.copyto(out, a); np.add.at(out, b, c)", "torch.index_add(a, 0, b, c, out=out)"
    ours = "scatter(a, b, c, combine='add')"
    yield Row("scatter f32, adding", "f32[s]; i64[n]<s; f32[n]", ours, *peers)
    peers = "np.concatenate((a, b), 1, out=out)", "torch.cat((a, b), 1, out=out)"
    yield Row("concat f32", "f32[s,s//2]; f32[s,s//2]", "concat(a, b, axis=1)", *peers, True)
    peers = "out[:] = 0; out[1:-1, 1:-1] = a", "new = F.pad(a, (1, 1, 1, 1))"
    yield Row("pad f32", "f32[s,s]", "pad(a, before=[1, 1], after=[1, 1])", *peers)
    yield Row("nonzero bool", "bool[n]", "nonzero(a)", "new, = a.nonzero()", "new = a.nonzero()")
    peers = "new = a.compress(b)", "new = a.masked_select(b)"
    yield Row("compress f32", "f32[n]; bool[n]", "compress(a, b)", *peers)


def sorting() -> Iterator[Row]:
    for label, x in {"f32": "f32[n]", "i64": "i64[n]", "f32, rows": "f32[s,s]"}.items():
        peers = "np.copyto(out, a); out.sort()", "new = a.sort().values"
        yield Row(f"sort {label}", x, "sort(a)", *peers)
    peers = "new = a.argsort(stable=True)", "new = a.argsort(stable=True)"
    yield Row("argsort f32, rows", "f32[s,s]", "argsort(a)", *peers)
    peers = "np.copyto(tmp, a); tmp.partition(s - 4); new = np.sort(tmp[:, -4:])[:, ::-1]"
    yield Row("topk f32, rows", "f32[s,s]", "topk(a, k=4)", peers, "new = a.topk(4).values")
    peers = "new = a.searchsorted(b)", "torch.searchsorted(a, b, out=out)"
    yield Row("searchsorted f32", "f32[s]^; f32[n]", "searchsorted(a, b)", *peers)
    peers = "new = np.unique(a)", "new = torch.unique(a)"
    yield Row("unique_values i32", "i32[n]<s", "unique_values(a)", *peers)


def creation() -> Iterator[Row]:
    peers = "new = np.arange(n)", "torch.arange(n, out=out)"
    yield Row("arange i64", "", "arange(0, 1, count=n)", *peers)
    for op, dtype, numpy, torch in (
        ("uniform(1, 0", "f32", "rng.random(dtype='f4', out=out)", "out.uniform_()"),
        ("normal(1, 0", "f32", "rng.standard_normal(dtype='f4', out=out)", "out.normal_()"),
        ("integers(1, 0, 0, 1000", "i64", "new = rng.integers(0, 1000, n)", "out.random_(1000)"),
    ):
        label, ours = (
            f"random_{op.split('(')[0]} {dtype}",
            f"random_{op}, shape=[n], dtype='{dtype}')",
        )
        yield Row(label, "", ours, numpy, torch, repeatable=False)


FAMILIES = {
    family.__name__: list(family())
    for family in (
        *(binary, layouts, math, comparisons, activations, chains),
        *(reductions, networks, indexing, sorting, creation),
    )
}
