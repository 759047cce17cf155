"""Random nodes that are valid ONNX: old opsets, negative axes, empty tensors and rare attributes.

Each function takes a Draw, and gives (op, inputs, attributes) and maybe a count of outputs.
"""

import os
import random

import numpy as np

DRAWS = 200 if os.environ.get("TENSORD_SLOW_TESTS") else 15  # Of each family.
FAMILIES = {}
F32, I64 = np.float32, np.int64


class Draw(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numpy = np.random.default_rng(self.getrandbits(64))
        self.opset = self.choice([11, 12, 13, 14, 16, 17, 18, 19, 20, 21, 22])

    def node(self, family):
        op, inputs, attributes, *count = FAMILIES[family](self)
        while inputs[-1] is None:
            inputs.pop()
        return op, inputs, attributes, count[0] if count else 1

    def since(self, opset):
        if self.opset < opset:
            self.opset = self.randint(opset, 22)

    def flag(self):
        return self.randint(0, 1)

    def ints(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, least=1, most=4, empty=True):
        shape = self.ints(self.randint(least, most), 1, 5)
        if empty and shape and self.random() < 0.12:
            shape[self.randrange(len(shape))] = 0
        return shape

    def array(self, shape, dtype=F32):
        if dtype in (np.int8, np.uint8):
            return self.numpy.integers(0, 256, shape).astype(dtype)
        scale = 1 if np.dtype(dtype).kind == "f" else 4
        return np.asarray(self.numpy.standard_normal(shape) * scale).astype(dtype)

    def numbers(self, shape):
        return self.array(shape, self.choice([F32, F32, np.float64, np.int32, I64]))

    def scales(self, shape):
        return np.asarray(self.numpy.uniform(0.01, 0.05, shape), F32)

    def places(self, shape, extent):
        return self.numpy.integers(-extent, extent, shape)

    def axis(self, rank):
        return self.randrange(-rank, rank)

    def axes(self, rank):
        return [a - rank * self.flag() for a in self.sample(range(rank), self.randint(1, rank))]

    def maybe(self, value):
        return value if self.flag() else None

    def moved(self, name, items, since):
        """A list as more inputs and attributes, whichever the opset has."""
        return ([np.array(items, I64)], {}) if self.opset >= since else ([], {name: items})

    def window(self, axes, dilates=True):
        kernel = self.ints(axes, 1, 3)
        attributes = {"kernel_shape": kernel, "strides": self.ints(axes, 1, 3)}
        if self.random() < 0.3:
            attributes["auto_pad"] = self.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])
            attributes["strides"] = [self.randint(1, k) for k in kernel]
        else:
            attributes["pads"] = [self.randrange(k) for k in kernel * 2]
            if dilates:
                attributes["dilations"] = self.ints(axes, 1, 2)
        return kernel, attributes


def family(function):
    FAMILIES[function.__name__] = function


@family
def arithmetic(d):
    d.since(12)
    op = d.choice(["Add", "Sub", "Mul", "Div", "Mod", "Max", "Min", "Less", "Equal", "PRelu"])
    x = d.numbers(d.shape(0))
    y = d.array([d.choice([1, n]) for n in x.shape[d.randint(0, x.ndim) :]], x.dtype)
    y[y == 0] = 3
    return op, [x, y], {"fmod": int(x.dtype.kind == "f") | d.flag()} if op == "Mod" else {}


@family
def reduce(d):
    kind = d.choice(["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"])
    x = d.array(d.shape()) if kind == "LogSumExp" else d.numbers(d.shape())
    if kind in ("Mean", "Prod") and (x.size == 0 or x.dtype.kind == "i"):
        x = d.array(d.shape(empty=False))
    more, attributes = d.moved("axes", d.axes(x.ndim), 13 if kind == "Sum" else 18)
    if d.random() < 0.2:
        more, attributes = [], {}
    return "Reduce" + kind, [x, *more], {**attributes, "keepdims": d.flag()}


@family
def positions(d):
    x = d.numbers(d.shape(empty=False))
    axis = d.axis(x.ndim)
    if d.flag():
        k = np.array([d.randint(0, x.shape[axis])])
        return "TopK", [x, k], {"axis": axis, "largest": d.flag()}, 2
    last = {"select_last_index": d.flag()} if d.opset >= 12 else {}
    return d.choice(["ArgMax", "ArgMin"]), [x], {"axis": axis, "keepdims": d.flag(), **last}


@family
def along_an_axis(d):
    x = d.array(d.shape())
    op = d.choice(["Softmax", "LogSoftmax", "Hardmax", "Flatten", "LpNormalization", "CumSum"])
    if op == "CumSum":
        return op, [x, I64(d.axis(x.ndim))], {"exclusive": d.flag(), "reverse": d.flag()}
    return op, [x], {"axis": d.axis(x.ndim)}


@family
def slices(d):
    x = d.numbers(d.shape())
    axes = d.axes(x.ndim)
    bounds = [[d.choice([*range(-7, 8), -(2**63), 2**62]) for _ in axes] for _ in range(2)]
    steps = [d.choice([-3, -1, 1, 1, 2]) for _ in axes]
    return "Slice", [x, *map(np.array, (*bounds, axes, steps))], {}


@family
def shapes(d):
    x = d.numbers(d.shape())
    op = d.choice(["Squeeze", "Unsqueeze", "Transpose", "Tile", "Expand", "Split", "Concat"])
    axis = d.axis(x.ndim)
    if op == "Transpose":
        return op, [x], {"perm": d.sample(range(x.ndim), x.ndim)}
    if op == "Tile":
        return op, [x, np.array(d.ints(x.ndim, 0, 3))], {}
    if op == "Expand":
        return op, [x, np.array([2] + [d.choice([1, 3 if n == 1 else n]) for n in x.shape])], {}
    if op == "Concat":
        return op, [x, x.take([], axis), x + x], {"axis": axis}
    if op == "Split":
        first = d.randint(0, x.shape[axis])
        more, attributes = d.moved("split", [first, x.shape[axis] - first], 13)
        return op, [x, *more], {**attributes, "axis": axis}, 2
    axes = d.axes(x.ndim + 2)[:2]
    more, attributes = d.moved("axes", axes if len(axes) == 2 else [-1], 13)
    if op == "Squeeze":
        x = np.expand_dims(x, axes if len(axes) == 2 else -1)
    return op, [x, *more], attributes


@family
def pad(d):
    mode = d.choice(["constant", "reflect", "edge", "wrap"])
    d.since(19 if mode == "wrap" else 11)
    x = d.numbers(d.shape(empty=mode == "constant"))
    axes = d.maybe(np.array(d.axes(x.ndim))) if d.opset >= 18 else None
    extents = x.shape if axes is None else [x.shape[a] for a in axes]
    if mode == "constant":
        pads = [d.randint(-(n // 2), 3) for n in [*extents] * 2]
    else:
        pads = [d.randrange(n) for n in [*extents] * 2]
    return "Pad", [x, np.array(pads), d.maybe(d.array((), x.dtype)), axes], {"mode": mode}


@family
def gathers(d):
    x = d.numbers(d.shape(empty=False))
    op, axis = d.choice(["Gather", "GatherElements", "GatherND"]), d.axis(x.ndim)
    if op == "GatherND":
        batch = d.randrange(x.ndim) if d.opset >= 12 else 0
        shape = [*x.shape[:batch], *d.shape(0, 2)]
        places = [d.places(shape, n) for n in x.shape[batch : d.randint(batch + 1, x.ndim)]]
        return op, [x, np.stack(places, -1)], {"batch_dims": batch} if batch else {}
    shape = d.shape(0, 2) if op == "Gather" else [d.randint(1, n) for n in x.shape]
    return op, [x, d.places(shape, x.shape[axis]).astype(d.choice([np.int32, I64]))], {"axis": axis}


@family
def scatters(d):
    d.since(18)
    x, attributes = d.numbers(d.shape(empty=False)), {"reduction": d.choice(["add", "max", "min"])}
    if d.flag():
        axis, shape = d.axis(x.ndim), [d.randint(1, n) for n in x.shape]
        inputs = [x, d.places(shape, x.shape[axis]), d.array(shape, x.dtype)]
        return "ScatterElements", inputs, {**attributes, "axis": axis}
    depth, shape = d.randint(1, x.ndim), d.shape(1, 2)
    places = np.stack([d.places(shape, n) for n in x.shape[:depth]], -1)
    return "ScatterND", [x, places, d.array([*shape, *x.shape[depth:]], x.dtype)], attributes


@family
def patterns(d):
    op = d.choice(["Trilu", "OneHot", "Range", "DepthToSpace"])
    if op == "Trilu":
        d.since(14)
        return op, [d.array(d.shape(2)), d.maybe(I64(d.randint(-6, 6)))], {"upper": d.flag()}
    if op == "OneHot":
        places = d.places(d.shape(1, 3), 6)
        return op, [places, I64(4), d.array([2])], {"axis": d.axis(places.ndim + 1)}
    if op == "Range":
        dtype = d.choice([F32, np.int32, I64])
        return op, [*map(dtype, d.ints(2, -9, 9)), dtype(d.choice([-2.5, -1, 1, 3.5]))], {}
    return op, [d.array([2, 8, 3, 2])], {"blocksize": 2, "mode": d.choice(["DCR", "CRD"])}


@family
def resize(d):
    x = d.array([1, 2, *d.ints(2, 1, 12)])
    mappings = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    mappings += ["half_pixel_symmetric"] * (d.opset >= 19)
    mappings += ["tf_half_pixel_for_nn"] * (d.opset < 13)
    mode = d.choice(["nearest", "linear", "cubic"])
    attributes = {"mode": mode, "coordinate_transformation_mode": d.choice(mappings)}
    if mode == "nearest":
        attributes["nearest_mode"] = d.choice(
            ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        )
    elif d.opset >= 18:
        attributes["antialias"] = d.flag()
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": d.choice([-0.5, -0.75]), "exclude_outside": d.flag()}
    nothing = np.zeros(0, F32) if d.opset < 13 else None
    if d.flag():
        return "Resize", [x, nothing, nothing, np.array([1, 2, *d.ints(2, 1, 20)])], attributes
    scales = [d.choice([s for s in (0.3, 0.5, 0.7, 1, 1.5, 2, 3) if s * n >= 1]) for n in x.shape]
    return "Resize", [x, nothing, np.array([1, 1, *scales[2:]], F32)], attributes


@family
def einsum(d):
    d.since(12)
    extents, batch = dict(zip("abcde", d.ints(5, 1, 4), strict=True)), d.shape(0, 2, empty=False)
    terms = ["".join(d.choices("abcde", k=d.randint(1, 3))) for _ in range(d.randint(1, 3))]
    dots, used = "..." * bool(batch), sorted(set("".join(terms)))
    equation = ", ".join(dots + term for term in terms)
    if d.random() < 0.8:
        equation += " -> " + dots + "".join(d.sample(used, d.randint(0, len(used))))
    dtype = d.choice([F32, F32, I64])
    inputs = [d.array(batch + [extents[c] for c in term], dtype) for term in terms]
    return "Einsum", inputs, {"equation": equation}


@family
def convolutions(d):
    axes, groups, (inputs, outputs) = d.randint(1, 3), d.randint(1, 2), d.ints(2, 1, 3)
    kernel, attributes = d.window(axes)
    x, bias = d.array([2, groups * inputs, *d.ints(axes, 5, 7)]), d.array([groups * outputs])
    if d.random() < 0.3:
        weight = d.array([groups * outputs, inputs, *kernel])
        return "Conv", [x, weight, d.maybe(bias)], {**attributes, "group": groups}
    if d.flag() and "pads" in attributes:
        attributes["output_padding"] = [d.randrange(s) for s in attributes["strides"]]
    weight = d.array([groups * inputs, outputs, *kernel])
    return "ConvTranspose", [x, weight, d.maybe(bias)], {**attributes, "group": groups}


@family
def pools(d):
    op, axes = d.choice(["LpPool", "MaxPool", "AveragePool"]), d.randint(1, 3)
    recent = d.opset >= {"LpPool": 18, "MaxPool": 11, "AveragePool": 19}[op]
    _, attributes = d.window(axes, dilates=recent)
    if "pads" in attributes and (recent or op != "LpPool"):
        attributes["ceil_mode"] = d.flag()
    if op != "MaxPool":
        attributes |= {"p": d.randint(1, 3)} if op == "LpPool" else {"count_include_pad": d.flag()}
    return op, [d.array([2, 2, *d.ints(axes, 5, 8)])], attributes


@family
def norms(d):
    op = d.choice(
        ["InstanceNormalization", "GroupNormalization", "MeanVarianceNormalization", "LRN"]
    )
    x = d.array([2, 6, *d.ints(2 if op == "LRN" else d.randint(1, 3), 3, 5)])
    if op == "LRN":
        return op, [x], {"size": d.choice([1, 3, 9]), "alpha": 0.5, "beta": 0.6, "bias": 2.0}
    if op == "MeanVarianceNormalization":
        d.since(13)
        return op, [x], {"axes": [0, *range(2, x.ndim)]}
    if op == "InstanceNormalization":
        return op, [x, d.array([6]), d.array([6])], {"epsilon": 0.01}
    d.since(18)
    count = 6 if d.opset >= 21 else 3
    return op, [x, d.array([count]), d.array([count])], {"num_groups": 3}


@family
def quantize(d):
    dtype, x = d.choice([np.uint8, np.int8]), d.array(d.shape())
    axis, shape, attributes = d.axis(x.ndim), [], {}
    if d.opset >= 13 and d.flag():
        shape, attributes = [x.shape[axis]], {"axis": axis}
    if d.opset >= 21 and x.ndim > 1 and x.size and d.flag():
        shape, attributes = list(x.shape), {"axis": axis, "block_size": 2}
        shape[axis] = (shape[axis] + 1) // 2
    parameters = [d.scales(shape), d.array(shape, dtype)]
    if d.random() < 0.2:
        return "DynamicQuantizeLinear", [d.array(d.shape(empty=False))], {}, 3
    if d.flag():
        return "QuantizeLinear", [x, *parameters], attributes
    return "DequantizeLinear", [d.array(x.shape, dtype), *parameters], attributes


@family
def quantized_products(d):
    """Both factors are u8, since ONNX Runtime saturates u8 times i8 on some processors."""
    op = d.choice(["MatMulInteger", "QLinearMatMul", "ConvInteger", "QLinearConv"])
    depth, attributes = d.choice([3, 40, 300, 1100]), {}
    shapes = [*d.shape(1, 2, empty=False), depth], [depth, 4]
    if "Conv" in op:
        kernel, attributes = d.window(2)
        attributes["group"] = d.randint(1, 2)
        shapes = [1, depth * attributes["group"], 5, 6], [4, depth, *kernel]
    each = [4] if op != "ConvInteger" and op != "QLinearConv" and d.flag() else []
    x, w, x_zero, w_zero, y_zero = (d.array(s, np.uint8) for s in (*shapes, [], each, []))
    if "Integer" in op:
        return op, [x, w, d.maybe(x_zero), d.maybe(w_zero)], attributes
    inputs = [x, F32(0.5), x_zero, w, d.scales(each), w_zero, F32(depth * 2), y_zero]
    return op, inputs + [d.array([4], np.int32) * 999] * (op == "QLinearConv"), attributes


@family
def recurrent(d):
    op, gates, count = d.choice([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    direction = d.choice(["forward", "reverse", "bidirectional"])
    ways, (steps, batch, width, size) = 1 + (direction == "bidirectional"), d.ints(4, 1, 4)
    attributes = {"direction": direction, "hidden_size": size}
    if d.flag():
        attributes["activations"] = d.choices(["Sigmoid", "Tanh", "Softsign"], k=ways * count)
    if d.flag():
        attributes["clip"] = 1.5
    if op != "RNN":
        attributes["linear_before_reset" if op == "GRU" else "input_forget"] = d.flag()
    inputs = [d.array([steps, batch, width])]
    inputs += [d.array([ways, gates * size, n]) for n in (width, size)]
    optional = [d.array([ways, 2 * gates * size]), np.array(d.ints(batch, 1, steps), np.int32)]
    optional += [d.array([ways, batch, size])]
    if op == "LSTM":
        optional += [d.array([ways, batch, size]), d.array([ways, 3 * size])]
    return op, inputs + [d.maybe(x) for x in optional], attributes, 2 + (op == "LSTM")


@family
def grid_sample(d):
    d.since(16)
    mode = d.choice(["linear", "nearest", "cubic"])
    axes = 3 if d.opset >= 20 and mode != "cubic" and d.flag() else 2
    attributes = {
        "mode": mode if d.opset >= 20 or mode == "nearest" else "bi" + mode,
        "padding_mode": d.choice(["zeros", "border", "reflection"]),
        "align_corners": d.flag(),
    }
    x, grid = d.array([2, 3, *d.ints(axes, 2, 5)]), d.array([2, *d.ints(axes, 1, 4), axes])
    return "GridSample", [x, grid], attributes


@family
def regions(d):
    corners = np.sort(d.numpy.uniform(-2, 12, [3, 2, 2]), 1).reshape(3, 4).astype(F32)
    attributes = {"output_height": 2, "output_width": 3, "sampling_ratio": d.randint(1, 3)}
    attributes |= {"mode": d.choice(["avg", "max"]), "spatial_scale": d.choice([0.5, 1.0])}
    return "RoiAlign", [d.array([2, 3, 7, 8]), corners, np.array(d.ints(3, 0, 1))], attributes


@family
def fourier(d):
    d.since(17)
    inverse, parts = d.flag(), d.randint(1, 2)
    x = d.array([*d.shape(2, 3, empty=False), parts], np.float64 if inverse else F32)
    axis, length = d.randint(1, x.ndim - 2), d.maybe(I64(d.randint(2, 9)))
    attributes = {"inverse": inverse, "onesided": d.flag() if parts == 1 and not inverse else 0}
    if d.opset >= 20:
        return "DFT", [x, length, I64(axis)], attributes
    return "DFT", [x, length], {**attributes, "axis": axis}
