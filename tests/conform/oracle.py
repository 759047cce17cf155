"""What any request should give."""

from conform import dtypes, elementwise, reductions

OPS = (*elementwise.FORMULAS, *reductions.OPS, "cast")

ALIASES = {
    "tensor.maximum": "maximum",
    **{
        f"tensor.{op}{form}": f"{op}{form}"
        for op in ("add", "sub", "mul", "div")
        for form in ("", "_scalar")
    },
}


def expect(op, inputs, attrs):
    """Gives an Expected, or raises Refused."""
    op = ALIASES.get(op, op)
    if op == "cast":
        return elementwise.expect_cast(inputs[0], attrs["dtype"])
    if op in reductions.OPS:
        return reductions.expect(op, inputs, attrs)
    return elementwise.expect(op, inputs, attrs)


def is_exact(op, inputs, attrs):
    """Whether a valid request on typed inputs involves no rounding."""
    if op in elementwise.FORMULAS:
        return elementwise.is_exact(op, inputs)
    result = expect(op, inputs, attrs).values.dtype
    if op == "cast":
        return not dtypes.is_float(result) or dtypes.holds(result, inputs[0].dtype)
    return op not in reductions.ARITHMETIC or not dtypes.is_float(result)
