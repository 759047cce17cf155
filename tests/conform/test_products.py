"""matmul, convolution and attention. Whole numbers sum exactly in any order, so most of these tests
would notice a single term that is missed or taken twice."""

import itertools

import numpy as np
import pytest

from conform import dtypes, routines, samples
from conform.dtypes import BF16, F16, F32, F64, FLOATS, I8, I64, INTEGERS
from conform.expected import Expected
from conform.judge import describe
from conform.routines import exactly, near, wide

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtypes.name)


def whole(dtype, *shapes):
    rng = samples.generator(dtype, shapes)
    if not dtypes.is_float(dtype):
        return [samples.any_bits(rng, dtype, shape) for shape in shapes]
    return [rng.integers(-3, 4, shape, I8).astype(F32).astype(dtype) for shape in shapes]


def normal(dtype, *shapes):
    rng = samples.generator(dtype, shapes)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def check(td, expected, op, *inputs, **attrs):
    expected.check(td.call(op, *inputs, **attrs), describe(op, inputs, attrs))


def product(a, b, *added):
    if dtypes.is_float(a.dtype):
        return exactly(sum(wide(*added), np.matmul(*wide(a, b))), a.dtype)
    return Expected(np.asarray(sum(added, np.matmul(a, b))))


# M, K and N: around the sizes of a vector, a tile, a panel, a slice and a block, and thin.
EDGES = [
    *((m, 5, 16) for m in range(1, 15)),
    *((7, 9, n) for n in (1, 3, 4, 8, 9, 17, 32, 33, 48, 49, 64, 65, 129)),
    *((13, k, 24) for k in (1, 2, 3, 4, 513, 1030)),
    *[
        (97, 33, 70),
        (1, 1, 1),
        (1, 37, 333),
        (1, 9000, 70),
        (2, 70, 130),
        (130, 70, 2),
        (70, 45, 1),
    ],
]


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS], ids=dtypes.name)
def test_matmul_at_the_edges_of_its_tiles(td, dtype):
    for m, k, n in EDGES[:: 1 if dtype in (F32, F64, I8) else 3]:
        inputs = whole(dtype, (m, k), (k, n), n, (m, n))
        for count in (2, 4):
            check(td, product(*inputs[:count]), "matmul", *inputs[:count])


@pytest.mark.parametrize(
    "m, k, n",
    [
        (300, 600, 530),
        (100, 20_000, 70),
        (1, 40_000, 3),
        (1, 300, 2100),
        (20, 300, 700),
        (384, 16_000, 64),
    ],
)
def test_matmul_in_many_blocks_and_passes(td, m, k, n):
    inputs = whole(F32, (m, k), (k, n), n, (m, n))
    check(td, product(*inputs), "matmul", *inputs)


@pytest.mark.parametrize("dtype", [F32, BF16, F64, I8], ids=dtypes.name)
def test_matmul_of_so_many_rows_that_b_is_packed_first(td, dtype):
    a, b, bias = whole(dtype, (389, 530), (530, 75), 75)
    check(td, product(a, b, bias), "matmul", a, b, bias)
    got = td.op("matmul", td.put(a), td.put(b.T.copy()).T)
    product(a, b).check(np.asarray(got), "transposed")


@pytest.mark.parametrize("dtype", [F32, F64, I64], ids=dtypes.name)
def test_a_vector_by_a_matrix_whose_rows_are_shared_out(td, dtype):
    for k, n in [(257, 4111), (9001, 67)]:
        inputs = whole(dtype, k, (k, n), n, n)
        check(td, product(*inputs), "matmul", *inputs)


@pytest.mark.parametrize("dtype", [F32, BF16, I64], ids=dtypes.name)
def test_matmul_of_vectors_batches_and_nothing(td, dtype):
    for shapes in [
        ((40,), (40,)),
        ((40,), (3, 40, 5)),
        ((3, 5, 40), (40,)),
        ((2, 1, 7, 9), (3, 9, 20)),
        ((2, 3, 7, 9), (9, 20)),
        ((7, 9), (2, 3, 9, 20)),
        ((500, 2, 2), (500, 2, 2)),
        ((3, 0), (0, 4), (4,)),
        ((0, 3), (3, 4)),
    ]:
        inputs = whole(dtype, *shapes)
        check(td, product(*inputs), "matmul", *inputs)


@pytest.mark.parametrize("dtype", [F32, F16, F64, I8], ids=dtypes.name)
def test_matmul_of_views(td, dtype):
    views = [
        lambda x, r, c: x[:r, :c],
        lambda x, r, c: x[1 : c + 1, :r].T,
        lambda x, r, c: x[:r, : 2 * c : 2],
    ]
    (host,) = whole(dtype, (150, 270))
    resident = td.put(host)
    for (m, k, n), left, right in itertools.product(
        [(1, 70, 130), (3, 70, 9), (70, 45, 2), (131, 129, 133)], views, views
    ):
        got = td.op("matmul", left(resident, m, k), right(resident, k, n))
        product(left(host, m, k), right(host, k, n)).check(np.asarray(got), f"{m, k, n}")


@each_float
def test_matmul_activates_last_and_rounds_once(td, dtype):
    for (name, activate), (m, k, n) in itertools.product(
        routines.ACTIVATIONS.items(), [(75, 40, 37), (1, 40, 70)]
    ):
        inputs = normal(dtype, (m, k), (k, n), n, (m, n))
        a, b, bias, residual = wide(*inputs)
        size = abs(a) @ abs(b) + abs(bias) + abs(residual)
        expected = near(activate(a @ b + bias + residual), dtype, 4, size)
        check(td, expected, "matmul", *inputs, activation=name)


@pytest.mark.parametrize("m, n", [(1, 70), (9, 21), (140, 150)])
def test_nan_and_infinity_reach_only_their_own_row_and_column(td, m, n):
    a, b = whole(F32, (m, 130), (130, n))
    a[-1, -1], b[0, -1], b[5, 0] = np.nan if m > 1 else 1, np.inf, np.nan
    ideal = np.einsum("ik,kj->ij", *wide(a, b))
    check(td, exactly(ideal, F32), "matmul", a, b)
    check(td, exactly(np.maximum(ideal, 0), F32), "matmul", a, b, activation="relu")


# The shapes of x and of the weight, channels last, and the attributes.
CONVOLUTIONS = [
    ((2, 19, 17, 3), (20, 7, 7, 3), {"stride": 2, "padding": 3}),
    ((1, 9, 11, 64), (24, 3, 3, 64), {"padding": 1}),
    ((2, 15, 14, 48), (40, 3, 3, 48), {"padding": 1}),
    ((3, 7, 7, 40), (70, 1, 1, 40), {"stride": 2}),
    ((1, 4, 5, 601), (9, 2, 3, 601), {"padding": [1, 0, 0, 2]}),
    ((1, 12, 13, 5), (8, 3, 2, 5), {"dilation": [2, 3], "padding": [3, 1], "stride": [1, 2]}),
    ((2, 50, 2), (3, 5, 2), {"padding": 7}),
    ((1, 700, 1), (2, 600, 1), {"padding": 3}),
    ((1, 3, 2, 3), (4, 5, 6, 3), {"padding": 4}),
    ((1, 5, 6, 7, 4), (17, 2, 3, 2, 4), {"padding": 1, "stride": [2, 1, 2]}),
    ((1, 32, 32, 3), (33, 16, 16, 3), {"stride": 16}),
    ((2, 8, 9, 12), (18, 3, 3, 4), {"groups": 3, "padding": 1}),
    ((1, 6, 6, 128), (128, 3, 3, 4), {"groups": 32, "padding": 1}),
    ((1, 6, 6, 160), (80, 3, 3, 80), {"groups": 2}),
    ((1, 6, 7, 5), (10, 3, 3, 1), {"groups": 5, "padding": 1}),
    ((2, 9, 8, 3), (3, 3, 3, 1), {"groups": 3, "padding": 1}),
    ((1, 9, 8, 32), (32, 7, 7, 1), {"groups": 32, "padding": 3}),
    ((1, 7, 9, 301), (301, 5, 5, 1), {"groups": 301, "padding": 3, "stride": 2, "dilation": 2}),
    ((1, 1, 1, 600), (600, 1, 1, 1), {"groups": 600}),
]


@each_float
def test_conv(td, dtype):
    for x_shape, weight_shape, attrs in CONVOLUTIONS:
        x, weight, bias = whole(dtype, x_shape, weight_shape, weight_shape[0])
        sums = routines.conv(*wide(x, weight), **attrs)
        first = [np.moveaxis(each, -1, 1) for each in (x, weight)]
        check(td, exactly(np.moveaxis(sums, -1, 1), dtype), "conv", *first, **attrs)
        (residual,) = whole(dtype, sums.shape)
        expected = exactly(np.maximum(sum(wide(bias, residual), sums), 0), dtype)
        inputs = x, weight, bias, residual
        check(td, expected, "conv", *inputs, activation="relu", channels_last=True, **attrs)


# The shape of x, channels first, the window and the attributes.
PLANES = [
    ((2, 3, 19, 23), (3, 3), {"padding": 1}),
    ((1, 1, 70, 64), (5, 1), {}),
    ((1, 2, 16, 32), (1, 1), {}),
    ((1, 2, 11, 1100), (2, 4), {"padding": [0, 5, 2, 1], "dilation": [3, 2]}),
    ((1, 2, 3, 2), (2, 2), {"padding": [9, 600, 9, 600]}),
    ((1, 1, 33, 512), (2, 2), {"padding": [16, 128], "dilation": [32, 256]}),
    ((1, 1, 64, 64), (32, 32), {}),
    ((2, 5, 1500), (4,), {"padding": [3, 0]}),
]


@each_float
def test_depthwise_conv_of_planes(td, dtype):
    for shape, window, attrs in PLANES:
        groups = shape[1]
        x, weight, bias = whole(dtype, shape, (groups, 1, *window), groups)
        x.flat[[0, x.size // 2]] = np.nan
        last = [np.moveaxis(each, 1, -1) for each in wide(x, weight)]
        sums = routines.conv(*last, groups=groups, **attrs)
        check(
            td, exactly(np.moveaxis(sums, -1, 1), dtype), "conv", x, weight, groups=groups, **attrs
        )
        sums = np.moveaxis(sums + wide(bias)[0], -1, 1)
        (residual,) = whole(dtype, sums.shape)
        expected = exactly(np.maximum(sums + wide(residual)[0], 0), dtype)
        inputs = x, weight, bias, residual
        check(td, expected, "conv", *inputs, activation="relu", groups=groups, **attrs)


def test_scalars_reach_the_steps_around_a_conv_of_planes(td):
    x, weight = whole(F32, (1, 3, 24, 24), (3, 1, 3, 3))
    got = td.op("conv", td.put(x) * 2, td.put(weight), groups=3) * 3 + 5
    sums = routines.conv(*(np.moveaxis(each, 1, -1) for each in wide(x, weight)), groups=3)
    exactly(np.moveaxis(sums, -1, 1) * 6 + 5, F32).check(np.asarray(got), "scaled")


def test_conv_in_several_passes(td):
    x, weight = whole(F32, (1, 12, 12, 1100), (64, 5, 5, 1100))
    expected = exactly(routines.conv(*wide(x, weight), padding=2), F32)
    check(td, expected, "conv", x, weight, padding=2, channels_last=True)


def test_conv_keeps_nan_within_its_windows(td):
    for x_shape, weight_shape, attrs in CONVOLUTIONS:
        x, weight = whole(F32, x_shape, weight_shape)
        x.flat[[0, x.size // 2]] = np.nan
        expected = exactly(routines.conv(*wide(x, weight), **attrs), F32)
        check(td, expected, "conv", x, weight, channels_last=True, **attrs)


def check_attention(td, q, k, v, *mask, **attrs):
    added = [each if each.dtype == bool else wide(each)[0] for each in mask]
    ideal = routines.attention(*wide(q, k, v), *added, **attrs)
    check(td, near(ideal, q.dtype, 32, 1), "attention", q, k, v, *mask, **attrs)


@each_float
@pytest.mark.parametrize("causal", [False, True])
def test_attention(td, dtype, causal):
    for q, k, values in [
        ((2, 4, 33, 32), (2, 2, 33, 32), 32),
        ((2, 1, 7, 5), (1, 1, 150, 5), 3),
        ((3, 1, 64), (1, 300, 64), 64),
        ((270, 16), (260, 16), 24),
        ((140, 8), (3, 8), 8),
        ((9, 200), (11, 200), 300),
    ]:
        check_attention(td, *normal(dtype, q, k, (*k[:-1], values)), causal=causal)


@each_float
def test_attention_with_masks(td, dtype):
    q, k, v = normal(dtype, (2, 3, 20, 8), (2, 3, 141, 8), (2, 3, 141, 8))
    for shape in [(2, 1, 1, 141), (20, 141), (3, 20, 1)]:
        (added,) = normal(dtype, shape)
        shown = added > 0
        shown[..., :130] &= shown[..., :1]  # Some see nothing in their first block of keys.
        for hidden_is_nan in (False, True):
            for mask in (shown, np.where(shown, added, dtype.type(-np.inf))):
                check_attention(td, q, k, v, mask, hidden_is_nan=hidden_is_nan, scale=0.25)
        lowest = np.where(shown | ~shown.any(-1, keepdims=True), added, dtypes.FINFO[dtype].min)
        check_attention(td, q, k, v, lowest, causal=False)


def test_attention_over_many_keys_and_with_nan(td):
    q, k, v = normal(F32, (70, 16), (9000, 16), (9000, 16))
    q[3, 0] = np.nan
    check_attention(td, q, k, v)
    check_attention(td, q, k, v, np.linspace(-200, 0, 9000, dtype=F32))
