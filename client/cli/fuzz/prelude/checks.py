"""Runs a case on the daemon, and compares."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensord

from .creation import arange, random
from .ops import REDUCTIONS, VIEWS, elementwise, reduction
from .routines import FILTERS, MOVING, ROUNDING, SCATTERS, VARYING, routine
from .values import (
    BOOL,
    WIDE,
    Array,
    Case,
    Expected,
    Node,
    Refusal,
    Row,
    Value,
    cast,
    finfo,
    inf,
    is_float,
    named_dtype,
    promote,
    widen,
)

FAULTS = ("ARITHMETIC", "BAD_INDEX")  # Reasons that only a run finds.
NOT_REACHED = ("UNAVAILABLE", "DRAINING", "NO_DEVICE")  # Reasons that say nothing of the program.


def expect(row: Row, inputs: list[Value], attrs: dict[str, Any]) -> Expected:
    if row.name == "cast":
        return Expected(cast(inputs[0], named_dtype(attrs)))
    if row.name == "arange":
        return arange(inputs[0], inputs[1], attrs)
    if row.name.startswith("random_"):
        return random(row.name, inputs, attrs)
    if row.name in (*ROUNDING, *MOVING, *SCATTERS):
        return routine(row, inputs, attrs)
    if row.name in FILTERS:
        tensors = (x != 0 if x.dtype == BOOL else x for x in map(np.asarray, inputs))
        return Expected(np.asarray(FILTERS[row.name](*tensors)))
    if row.name in VIEWS:
        x = cast(inputs[0], promote(inputs, False))
        return Expected(np.asarray(VIEWS[row.name](x, attrs)))
    return (reduction if row.name in REDUCTIONS else elementwise)(row, inputs, attrs)


def describe(x: Array) -> str:
    return f"{x.dtype}{list(x.shape)}"


def agrees(label: str, got: Array, other: str, expected: Expected) -> bool:
    want = expected.value
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        print(f"{label}: DIFFERS: tensord gives {describe(got)}, and {other} {describe(want)}")
        return False
    if got.dtype.kind == "c":  # The parts are compared along one more axis.
        got, want = (np.stack([z.real, z.imag], -1) for z in (got, want))
        if (z := expected.ideal) is not None:
            expected = Expected(want, np.stack([z.real, z.imag], -1), expected.slack[..., None])
    right = got == want
    if is_float(got.dtype):
        a, b = widen(got), widen(want)
        right = ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))
        if expected.ideal is not None:
            # Infinity is one step past the largest number.
            top = WIDE.type(2) ** finfo(got.dtype).maxexp
            near = abs(np.clip(a, -top, top) - np.clip(expected.ideal, -top, top)) <= expected.slack
            right |= (near & np.isfinite(expected.ideal)) | (expected.slack == inf)
    wrong = np.argwhere(~np.asarray(right))
    if not len(wrong):
        print(f"{label}: {describe(got)} agrees with {other}")
        return True
    print(f"{label}: DIFFERS in {len(wrong)} of {got.size} elements of {describe(got)}")
    for place in map(tuple, wrong[:5].tolist()):
        print(f"  at {list(place)} tensord gives {got[place].item()}, {other} {want[place].item()}")
    return False


def refuses(send: Callable[[], object], refusal: Refusal) -> bool:
    wanted = f"{refusal.code} ({refusal.reason})"
    try:
        send()
    except tensord.Error as error:
        if error.reason in NOT_REACHED:
            raise
        right = (error.code, error.reason) == (refusal.code, refusal.reason)
        right &= (refusal.mention or "") in error.message
        verdict = "as it should" if right else f"which DIFFERS from {wanted}, {refusal.mention!r}"
        print(f"{refusal.flaw}: tensord gives {error.code} ({error.reason}), {verdict}: {error}")
        return right
    print(f"{refusal.flaw}: DIFFERS: tensord gives a result, and not {wanted}")
    return False


def call(td: tensord.Client, case: Case, node: Node, values: list[Value]) -> Array:
    inputs = (values[each] for each in node.inputs)
    return np.asarray(td.call(node.op, *inputs, require=case.require, **node.attrs))


def check_invalid(td: tensord.Client, case: Case, refusal: Refusal) -> bool:
    def send() -> None:
        values = list(case.inputs)
        for node in case.nodes:
            try:
                values.append(call(td, case, node, values))
            except tensord.Error as error:
                if error.reason not in FAULTS or error.reason == refusal.reason:
                    raise
                # In one program the flaw is met first, so this node needs only its type.
                inputs = (values[each] for each in node.inputs)
                lazy = td.op(node.op, *inputs, **node.attrs)
                values.append(np.ones(lazy.shape, lazy.dtype))

    return refuses(send, refusal)


def check_fused(td: tensord.Client, case: Case, unfused: list[Value]) -> bool:
    for i, node in enumerate(case.nodes, len(case.inputs)):
        last = node.inputs[-1]
        shows_sign = node.op in ("signbit", "copysign") and last >= len(case.inputs)
        if shows_sign and np.isnan(unfused[last]).any():
            print(f"v{i} shows the sign of a computed NaN, which fusion may change")
            return True
        if node.op not in VARYING or not is_float(unfused[i].dtype):
            continue
        if run_fused(td, case._replace(outputs=[i]))[i].tobytes() != unfused[i].tobytes():
            print(f"v{i} has other bits when fused, as {node.op} may, so no more is compared")
            return True
    verdicts = [
        agrees(f"v{i}, fused", x, "the unfused run", Expected(unfused[i]))
        for i, x in run_fused(td, case).items()
    ]
    return all(verdicts)


def run_fused(td: tensord.Client, case: Case) -> dict[int, Array]:
    values = list(case.inputs)
    for node in case.nodes:
        values.append(td.op(node.op, *(values[each] for each in node.inputs), **node.attrs))
    outputs = {each: values[each] for each in case.outputs if each >= len(case.inputs)}
    del values  # Or the client would ask for them all to be kept.
    results: Any = td.get(*outputs.values(), require=case.require) if outputs else ()
    return dict(zip(outputs, [results] if len(outputs) == 1 else results, strict=True))


def check_valid(td: tensord.Client, case: Case, rows: dict[str, Row]) -> bool:
    values, right = list(case.inputs), True
    for node in case.nodes:
        arguments = [f"v{each}" for each in node.inputs]
        arguments += [f"{name}={value!r}" for name, value in node.attrs.items()]
        label = f"v{len(values)} = {node.op}({', '.join(arguments)})"
        try:
            expected = expect(rows[node.op], [values[each] for each in node.inputs], node.attrs)
        except (ArithmeticError, IndexError) as fault:
            reason = "BAD_INDEX" if isinstance(fault, IndexError) else "ARITHMETIC"
            refusal = Refusal(f"{label}: {fault}", "INVALID_ARGUMENT", reason)
            return refuses(partial(call, td, case, node, values), refusal) and right
        values.append(call(td, case, node, values))
        right &= agrees(label, values[-1], "NumPy", expected)
    return check_fused(td, case, values) and right


def check(td: tensord.Client, case: Case, rows: dict[str, Row]) -> bool:
    first = len(case.inputs)
    tensors = {i for i, each in enumerate(case.inputs) if isinstance(each, np.ndarray)}
    tensors.update(range(first, first + len(case.nodes)))
    backward = all(each < i for i, node in enumerate(case.nodes, first) for each in node.inputs)
    if not backward or not tensors.issuperset(case.outputs):
        raise NotImplementedError("the Python client cannot send this; use tensorctl fuzz --replay")
    with np.errstate(all="ignore"):
        return check_invalid(td, case, case.error) if case.error else check_valid(td, case, rows)


def main(case: Case, rows: dict[str, Row]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", nargs="?", help="the daemon; default: TENSORD_ADDR, or local")
    parser.add_argument("device", nargs="?", default=case.device, help="default: %(default)s")
    arguments = parser.parse_args()
    if case.note:
        print(f"tensorctl fuzz found: {case.note!a}")
    try:
        with tensord.connect(arguments.address, device=arguments.device, retry=False) as td:
            return 0 if check(td, case, rows) else 1
    except NotImplementedError as error:
        print(f"cannot check: {error}", file=sys.stderr)
        return 2
    except tensord.Error as error:
        print(f"tensord gives {error.code} ({error.reason}): {error}", file=sys.stderr)
        return 2 if error.reason in NOT_REACHED else 1
