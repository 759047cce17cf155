"""What any request should give."""

from conform import dtypes, elementwise, reductions, views

OPS = (*elementwise.FORMULAS, *reductions.OPS, *views.OPS, "cast")

# These ops' oracles are in routines.py, and test_routines.py sees that none is left out.
ROUTINE_CATEGORIES = ("network", "indexing", "statistics", "scan", "sorting", "filter")

ALIASES = {
    "tensor.maximum": "maximum",
    **{
        f"tensor.{op}{form}": f"{op}{form}"
        for op in ("add", "sub", "mul", "div")
        for form in ("", "_scalar")
    },
}


def required_attrs(op, dtype, shape):
    """What op cannot do without, chosen to change nothing in an input of this dtype and shape."""
    if op in ("reshape", "broadcast_to"):
        return {"shape": list(shape)}
    return {"dtype": dtype} if op == "cast" else {}


def expect(op, inputs, attrs):
    """Gives an Expected, or raises Refused."""
    op = ALIASES.get(op, op)
    if op == "cast":
        return elementwise.expect_cast(inputs[0], attrs["dtype"])
    if op in reductions.OPS:
        return reductions.expect(op, inputs, attrs)
    if op in views.OPS:
        return views.expect(op, inputs[0], attrs)
    return elementwise.expect(op, inputs, attrs)


def is_exact(op, inputs, attrs):
    """Whether a valid request on typed inputs involves no rounding."""
    if op in elementwise.FORMULAS:
        return elementwise.is_exact(op, inputs)
    result = expect(op, inputs, attrs).values.dtype
    if op == "cast":
        return not dtypes.is_float(result) or dtypes.holds(result, inputs[0].dtype)
    return op not in reductions.ARITHMETIC or not dtypes.is_float(result)
