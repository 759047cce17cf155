"""The facts of what a daemon serves: its messages, ops, reasons, routes and metrics."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from compat.facts import Facts, includes
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from harness.daemon import ROOT, TENSORD

Pairs = Iterator[tuple[str, str]]


def field_text(message: Any, field: Any) -> str:
    kind = field.type_name[1:] or FieldDescriptorProto.Type.Name(field.type)[5:].lower()
    text = f"{'repeated ' * (field.label == field.LABEL_REPEATED)}{kind} {field.name}"
    if field.HasField("oneof_index"):
        text += f" in oneof {message.oneof_decl[field.oneof_index].name}"
    return text


def types_in(scope: str, messages: Iterable[Any], enums: Iterable[Any]) -> Pairs:
    for enum in enums:
        yield f"enum {scope}.{enum.name}", includes(f"{v.name}={v.number}" for v in enum.value)
    for message in messages:
        name = f"{scope}.{message.name}"
        yield f"message {name}", ""
        for field in message.field:
            yield f"field {field.number} of {name}", field_text(message, field)
        yield from types_in(name, message.nested_type, message.enum_type)


def file_facts(file: FileDescriptorProto) -> Facts:
    """gRPC's own messages are not ours to change, so of those files only the methods count."""
    facts = {}
    for service in file.service:
        for method in service.method:
            takes = "stream " * method.client_streaming + method.input_type[1:]
            gives = "stream " * method.server_streaming + method.output_type[1:]
            facts[f"rpc {file.package}.{service.name}/{method.name}"] = f"{takes} -> {gives}"
    if not file.package.startswith("grpc."):
        options = (f"{option.name}={value}" for option, value in file.options.ListFields())
        facts[f"file {file.name}"] = includes(options)
        facts |= types_in(file.package, file.message_type, file.enum_type)
    return facts


def op_signature(op: Any) -> str:
    inputs = [
        f"*{each.name}" if each.variadic else each.name + "=None" * each.optional
        for each in op.inputs
    ]
    fixed = [each for each in inputs if not each.startswith("*")]
    attributes = [
        each.name if each.required else f"{each.name}={each.default_value or None}".replace(" ", "")
        for each in op.attrs
    ]
    star = inputs[len(fixed) :] or ["*"] * bool(attributes)
    return f"({', '.join([*fixed, *['/'] * bool(fixed), *star, *attributes])})"


def op_facts(op: Any) -> Facts:
    """`i8>f32` is a dtype that gives another. Python clients look the rules up by name."""
    rows = op.dtypes
    lists = {
        "aliases": list(op.aliases),
        "attributes": [f"{each.name}:{each.type}" for each in op.attrs],
        "choices": [f"{each.name}={choice}" for each in op.attrs for choice in each.choices],
        "dtypes": [r.dtype + f">{r.result_dtype}" * (r.result_dtype != r.dtype) for r in rows],
        "deterministic": [row.dtype for row in rows if row.deterministic],
        "exact": [row.dtype for row in rows if row.exact],
    }
    facts = {op.name: op_signature(op), f"{op.name} rules": f"{op.type_rule} {op.shape_rule}"}
    facts |= {f"{op.name} {key}": includes(words) for key, words in lists.items() if words}
    if bounds := [f"{row.dtype}={row.max_ulp:g}" for row in rows if row.HasField("max_ulp")]:
        facts[f"{op.name} max_ulp"] = " ".join(["at most", *bounds])
    return facts


def reason_facts() -> Facts:
    text = (ROOT / "kernels" / "base" / "reasons.def").read_text()
    rows = re.findall(r"^TD_REASON\((\w+), (\w+)\)", text, re.M)
    return {f"reason {reason}": code for reason, code in rows}


def route_facts() -> Facts:
    """The daemon does not list its routes, but holds the name of each as a string."""
    found = re.findall(rb"(?:GET|POST|PUT|DELETE) /[\w/{}]*(?=\0)", TENSORD.read_bytes())
    return {f"route {route.decode()}": "" for route in sorted(found)}


def metric_facts(text: str) -> Facts:
    facts = {}
    for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", text, re.M):
        samples = " ".join(re.findall(rf"^{name}(?:_bucket)?\{{(.*)\}}", text, re.M))
        labels = dict.fromkeys(re.findall(r'(\w+)="[^"]*"', samples))
        facts[f"{kind} {name}"] = includes(labels) if labels else ""
    return facts
