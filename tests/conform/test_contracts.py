"""What ListOps claims is what the docs promise, and the results live up to it."""

import functools
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord
from harness.daemon import Daemon

from conform import activations, dtypes, elementwise, oracle, reductions, samples
from conform.dtypes import ALL, BF16, BY_NAME, F16, F32, F64, FINFO, FLOATS, WIDE
from conform.elementwise import FORMULAS
from conform.expected import Expected
from conform.judge import describe
from conform.promotion import Refused


def claims(registry, op):
    """The op's claims by real input dtype. The op may be listed as another's alias."""
    (row,) = (row for row in registry.values() if op in (row.name, *row.aliases))
    return {BY_NAME[claim.dtype]: claim for claim in row.dtypes if claim.dtype in BY_NAME}


def plain_request(op, dtype, make=None, shape=(2,)):
    """The inputs and attributes that a claim is about."""
    make = make or (lambda shape: np.ones(shape, dtype))
    return samples.inputs_for(op, make, shape), oracle.required_attrs(op, dtype, shape)


def is_approximate(op):
    return op in activations.FUNCTIONS or (op in FORMULAS and FORMULAS[op].approximate)


def is_granted(td, contract, op, *inputs, **attrs):
    try:
        td.call(op, *inputs, require=contract, **attrs)
    except tensord.Error as error:
        assert (error.code, error.reason) == ("FAILED_PRECONDITION", "CONTRACT"), error
        assert op in error.message
        return False
    return True


@pytest.mark.parametrize("op", oracle.OPS)
@pytest.mark.validation
def test_the_claims_are_the_documented_ones(registry, op):
    listed = claims(registry, op)
    for dtype in ALL:
        inputs, attrs = plain_request(op, dtype)
        try:
            result = oracle.expect(op, inputs, attrs).values.dtype
        except Refused:
            assert dtype not in listed
            continue
        assert dtype in listed
        claim = listed[dtype]
        assert BY_NAME[claim.result_dtype] == result, claim
        assert claim.deterministic, claim
        assert claim.exact == oracle.is_exact(op, inputs, attrs), claim
        if claim.exact:
            assert claim.max_ulp == 0, claim
        elif is_approximate(op):
            assert claim.max_ulp <= activations.promised_ulp(op, result), claim
        elif op in ("add", "sub", "mul", "div", "sqrt"):
            assert claim.max_ulp == 0.5, claim


@pytest.mark.parametrize("op", oracle.OPS)
@pytest.mark.validation
def test_require_grants_what_is_claimed_and_no_more(td, registry, op):
    for dtype, claim in claims(registry, op).items():
        inputs, attrs = plain_request(op, dtype)
        for contract, claimed in [
            ("deterministic", claim.deterministic),
            ("max_ulp", claim.max_ulp is not None),
            (["deterministic", "exact"], claim.exact),
        ]:
            assert is_granted(td, contract, op, *inputs, **attrs) == claimed, (contract, claim)


@pytest.mark.parametrize("op", ["add", "maximum", "less", "where", "cast"])
@pytest.mark.validation
def test_exact_needs_lossless_conversions(td, op):
    for a, b in itertools.product(ALL, ALL):
        inputs = [np.ones(1, a)] if op == "cast" else [np.ones(1, a), np.ones(1, b)]
        inputs = [np.ones(1, bool), *inputs] if op == "where" else inputs
        attrs = {"dtype": b} if op == "cast" else {}
        try:
            exact = oracle.is_exact(op, inputs, attrs)
        except Refused:
            continue
        granted = is_granted(td, "exact", op, *inputs, dry_run=True, **attrs)
        assert granted == exact, describe(op, inputs, attrs)


@pytest.mark.validation
def test_exact_follows_weak_scalars_and_attributes(td):
    integers = np.ones(2, np.int32)
    assert is_granted(td, "exact", "mul", integers, 3)
    assert not is_granted(td, "exact", "mul", integers, 0.5)
    assert not is_granted(td, "exact", "fused_scale_add", integers, integers, alpha=0.5)
    assert not is_granted(td, "exact", "mean", integers, dtype=F64)
    assert not is_granted(td, "exact", "maximum", np.zeros(2, F32), 0.1)
    assert not is_granted(td, "exact", "maximum", np.zeros(2, F16), 2049)
    assert not is_granted(td, "exact", "where", True, np.zeros(2, F16), 2049)
    assert is_granted(td, "exact", "where", True, np.zeros(2, F16), 2048)
    assert is_granted(td, "exact", "less", np.zeros(2, F32), 0.1)
    assert is_granted(td, "exact", "less", integers, 2**40)
    assert is_granted(td, "exact", "less", integers, 0.1)
    assert not is_granted(td, "exact", "less", integers.astype(np.int64), 0.1)


@pytest.mark.parametrize("op", oracle.OPS)
def test_exact_results_have_the_oracles_bits(td, registry, op):
    for dtype, claim in claims(registry, op).items():
        if claim.exact:
            make = functools.partial(samples.any_bits, samples.generator(op, dtype), dtype)
            inputs, attrs = plain_request(op, dtype, make, (257, 5))
            attrs |= {"axis": 1} if op in reductions.OPS else {}
            got = td.call(op, *inputs, require="exact", **attrs)
            Expected(oracle.expect(op, inputs, attrs).values).check(
                got, describe(op, inputs, attrs)
            )


def dense(dtype, count):
    """Every value of a narrow dtype, or else samples crowded where the functions are hard."""
    if dtype.itemsize <= 2:
        return samples.every(dtype)
    rng = samples.generator(dtype)
    if not dtypes.is_float(dtype):
        return samples.any_bits(rng, dtype, 257)
    # exp(x) stops being normal here, and x * exp(x) a little further on.
    edge = np.log(float(FINFO[dtype].tiny))
    ranges = [(-1, 1), (-3.5, -2), (-10, 10), (-40, 40), (edge, -edge), (edge - 10, edge + 3)]
    parts = [rng.uniform(low, high, count) for low, high in ranges]
    parts += [rng.choice([-1, 1], count) * np.exp(rng.uniform(-40, 0, count)), [-3.0]]
    parts += [1 + parts[-2]]  # Where log is small.
    parts = [np.asarray(part).astype(dtype) for part in parts]
    return np.concatenate([*parts, samples.any_bits(rng, dtype, count), samples.special(dtype)])


@functools.cache
def unary_within(op, dtype, max_ulp):
    """Kept for the next ISA level, because long double is slow and mpmath slower."""
    x = dense(dtype, 500 if op.endswith("erf") and dtype == F64 else 16_000)
    return x, elementwise.expect_within(op, [x], max_ulp)


@pytest.mark.parametrize("op", oracle.OPS)
def test_max_ulp(td, registry, op):
    for dtype, claim in claims(registry, op).items():
        if claim.max_ulp is None:
            continue
        if claim.exact:
            assert claim.max_ulp == 0  # Measured by the test of exact results.
            continue
        assert op in FORMULAS, f"no test measures {claim} of {op}"
        if FORMULAS[op].arity == 1:
            x, expected = unary_within(op, dtype, claim.max_ulp)
            inputs = [x]
        else:
            rng = samples.generator(op, dtype)
            x = dense(dtype, 1000)
            chosen = samples.inputs_for(op, functools.partial(rng.choice, x), x.size)
            first, *others = map(np.asarray, chosen)
            inputs = [x if first.ndim else first, *others]
            expected = elementwise.expect_within(op, inputs, claim.max_ulp)
        expected.check(td.call(op, *inputs, require="max_ulp"), describe(op, inputs, {}), inputs)


@pytest.mark.parametrize("dtype", [F32, F64], ids=dtypes.name)
def test_gelu_keeps_its_bound_where_exp_magnifies_rounding_most(td, dtype):
    """Only a few inputs in a million come near the bound, all of them just above -3."""
    x = samples.generator(dtype).uniform(-3, -2.9, 1_000_000).astype(dtype)
    activations.expect("gelu", x, dtype).check(td.call("gelu", x), "gelu", [x])


@pytest.mark.parametrize("dtype", [F32, F64], ids=dtypes.name)
def test_exp_is_finite_up_to_the_last_input_that_allows_it(judge, dtype):
    edge = dtype.type(np.log(WIDE(FINFO[dtype].max)))
    steps = np.spacing(edge) * 2 ** np.arange(FINFO[dtype].nmant - 8, dtype=dtype)
    judge.check("exp", np.concatenate([edge - steps, [edge], edge + steps]))


@pytest.mark.parametrize("dtype", [F32, F64], ids=dtypes.name)
def test_math_holds_where_a_library_changes_its_method(judge, dtype):
    """Beside overflow and underflow, the ends of a domain, and the zeros and poles of tan."""
    info = FINFO[dtype]
    top = np.log(WIDE(info.max))
    edges = np.array([top, top + np.log(2), np.sqrt(info.max), info.max, info.tiny, 1], dtype)
    steps = 2.0 ** np.arange(-info.nmant, 3)
    near = np.outer(edges, np.concatenate([1 - steps, [1], 1 + steps]))
    turns = np.arccos(WIDE(0)) * np.unique(np.geomspace(1, 1e15, 400).round())
    x = np.concatenate([near.ravel(), turns]).astype(dtype)
    for op in elementwise.MATH:
        if op != "erf":
            judge.check(op, np.concatenate([x, -x]))


@pytest.mark.parametrize("dtype", [F32, F64], ids=dtypes.name)
def test_our_own_formulas_hold_at_the_ends_of_their_ranges(judge, dtype):
    """Where elementary.h hands over to a library, clamps, or takes the next power of two."""
    largest_angle, largest_power = (2.0**16, 87) if dtype == F32 else (2.0**30, 708)
    roots, logs = np.sqrt([0.5, 2]), np.log(2) * np.array([0.25, 0.5, 1.5])
    edges = [largest_angle, largest_power, 1 / FINFO[dtype].tiny, 4, 20, *logs, *roots, *roots - 1]
    steps = 2.0 ** np.arange(-FINFO[dtype].nmant, 0, 2)
    near = np.outer(edges, np.concatenate([1 - steps, [1], 1 + steps]))
    last_turns = np.arccos(WIDE(0)) * (largest_angle // (np.pi / 2) + np.arange(-40, 8))
    x = np.concatenate([near.ravel(), last_turns]).astype(dtype)
    for op in ("log", "log1p", "expm1", "tanh", "sin", "cos", "erf"):
        judge.check(op, np.concatenate([x, -x]))


@pytest.mark.parametrize("dtype", [F32, F64], ids=dtypes.name)
def test_log_of_special_values_with_and_without_subnormals(judge, dtype):
    info = FINFO[dtype]
    small = np.geomspace(WIDE(info.smallest_subnormal), WIDE(4 * info.tiny), 500).astype(dtype)
    special = np.tile(np.array([0, -0.0, -1, 1, 3, np.inf, -np.inf, np.nan, info.max], dtype), 9)
    judge.check("log", special)
    judge.check("log", np.concatenate([special, small, -small]))


@pytest.mark.parametrize("dtype", [F32, F64], ids=dtypes.name)
def test_a_rare_operand_does_not_change_its_neighbours(td, dtype):
    x = samples.generator(dtype).uniform(-10, 10, 4099).astype(dtype)
    ops = ("sin", "cos", "tan", "log", "log1p", "expm1")
    for op, rare in itertools.product(ops, (0, FINFO[dtype].tiny / 2, 1e3, 1e20, np.nan)):
        usual = np.abs(x) if op.startswith("log") else x
        mixed = np.where(np.arange(x.size) % 2, dtype.type(rare), usual)
        Expected(td.call(op, usual)[::2]).check(td.call(op, mixed)[::2], op, [usual[::2]])


@pytest.mark.parametrize("dtype", [F32, F64], ids=dtypes.name)
def test_bounded_functions_reach_one_and_do_not_pass_it(td, dtype):
    steps = np.linspace(-2, 2, 4001) * np.sqrt(FINFO[dtype].eps)
    peaks = (np.pi / 2 * np.arange(-4, 5)[:, None] + steps).astype(dtype)
    wide = np.linspace(-25, 25, 4001, dtype=dtype)
    for op, x in [("sin", peaks), ("cos", peaks), ("tanh", wide), ("erf", wide)]:
        got = td.call(op, x)
        assert (got.min(), got.max()) == (-1, 1), op
    assert td.call("cos", np.zeros(1, dtype))[0] == 1


@pytest.mark.parametrize("dtype", FLOATS, ids=dtypes.name)
def test_fused_scale_add_rounds_each_product(judge, dtype):
    """The products cancel, unless one of them is fused with the addition and so is not rounded."""
    a = samples.generator(dtype).uniform(100, 1000, 1031).astype(dtype)
    work = dtypes.working(dtype)
    alpha = work.type(0.7)
    contracted = dtypes.widen(a) * WIDE(alpha) - dtypes.widen(a.astype(work) * alpha)
    assert np.count_nonzero(dtypes.round_to(contracted, dtype)) > a.size / 2
    judge.check("fused_scale_add", a, a, alpha=0.7, beta=-0.7)


LONG_SUMS = [
    ((2**20,), (0,)),
    ((2, 2**19), (1,)),
    ((2**19, 2), (0,)),
    ((2**14, 67), (0,)),
    ((2, 2**17, 3), (1,)),
    ((2**17, 2, 3), (0, 2)),
    ((2**9, 2, 2**9, 2), (0, 2)),
]


@pytest.mark.parametrize("dtype", FLOATS, ids=dtypes.name)
def test_the_error_of_a_sum_grows_with_log_n_along_every_axis(td, dtype):
    """Equal terms make the roundings of a running sum lean one way, so its error grows with n."""
    term = dtypes.cast(0.1 / 16, dtype)
    for (shape, axes), op in itertools.product(LONG_SUMS, ("sum", "mean")):
        count = int(np.prod([shape[axis] for axis in axes]))
        ideal = dtypes.widen(term) * (count if op == "sum" else 1)
        roundings = reductions.BLOCK_ROUNDINGS + np.log2(count)
        tolerance = roundings * float(FINFO[dtypes.working(dtype)].eps) / 2 * ideal
        tolerance += dtypes.ulp(ideal, dtype) / 2
        kept = tuple(extent for axis, extent in enumerate(shape) if axis not in axes)
        expected = Expected.near(np.full(kept, ideal), dtype, np.full(kept, tolerance))
        expected.check(td.call(op, np.full(shape, term), axis=axes), f"{op} of {shape} on {axes}")


def cancelling(dtype, size):
    """Terms whose true sum is zero, so that a computed one is all rounding and shows its order."""
    rng = samples.generator(dtype)
    half = rng.standard_normal(size // 2) * 2.0 ** rng.integers(-8, 8, size // 2)
    terms = rng.permutation(np.concatenate([half, -half])).astype(dtype)
    work = terms.astype(dtypes.working(dtype))
    assert len({np.roll(work, shift).sum().astype(dtype).item() for shift in range(0, 900, 99)}) > 1
    return terms


def requests_claimed_deterministic(registry, with_exact_maps):
    """Each is large enough to be cut into several chunks."""
    for dtype in ALL:
        values = samples.ordinary(samples.generator(dtype), dtype, 645_120 // dtype.itemsize)
        pair = [values, samples.nonzero(values[::-1])]
        terms = cancelling(dtype, 403_200) if dtypes.is_float(dtype) else values
        for op in oracle.OPS:
            claim = claims(registry, op).get(dtype)
            if claim is None or not claim.deterministic:
                continue
            if claim.exact and op not in reductions.OPS and not with_exact_maps:
                continue
            if op in FORMULAS:
                rank_0, arity = FORMULAS[op].rank_0, FORMULAS[op].arity
                inputs = [
                    pair[i][:1].reshape(()) if i in rank_0 else pair[i % 2] for i in range(arity)
                ]
                yield op, samples.valid(op, inputs), {}
            elif op == "cast":
                yield op, [values], {"dtype": BF16}
            elif claim.exact:
                yield op, [values], oracle.required_attrs(op, dtype, values.shape)
            else:
                x = np.resize(values, terms.size) if op == "prod" else terms
                for shape, axis in [
                    (-1, 0),
                    ((3, -1), 1),
                    ((-1, 3), 0),
                    ((-1, 640), 0),
                    ((70, 3, -1), (0, 2)),
                ]:
                    yield op, [x.reshape(shape)], {"axis": axis}


def test_the_bits_do_not_change_with_threads_or_load(level, flags, connect, registry):
    # Chunks are the same at every level, and only a rounding or an order could tell levels apart.
    with_exact_maps = level not in ("avx2", "avx512")
    with (
        Daemon(*flags, "--threads", 1) as one,
        Daemon(*flags, "--threads", 2) as two,
        Daemon(*flags, "--threads", 5) as five,
        connect(one) as alone,
        connect(two) as paired,
        connect(five) as crowded,
        ThreadPoolExecutor(4) as pool,
    ):
        for op, inputs, attrs in requests_claimed_deterministic(registry, with_exact_maps):

            def run(client, op=op, inputs=inputs, attrs=attrs):
                return client.call(op, *inputs, require="deterministic", **attrs)

            first = run(alone)
            # The order of a float reduction is what load could change, so those compete.
            rivals = 3 if op in reductions.ARITHMETIC and dtypes.is_float(first.dtype) else 1
            for got in pool.map(run, [paired, *[crowded] * rivals]):
                Expected(first).check(got, describe(op, inputs, attrs))
