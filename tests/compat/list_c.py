"""The facts of a C header, as the compiler sees it, and of the library that goes with it."""

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from compat.facts import Facts
from compat.tools import run

Node = dict[str, Any]


def declarations(header: Path) -> list[Node]:
    tree = json.loads(run("clang", "-fsyntax-only", "-Xclang", "-ast-dump=json", "-xc", header))
    names = re.compile("tensord_", re.I)
    return [
        node
        for node in tree["inner"]
        if any(names.match(each.get("name", "")) for each in (node, *node.get("inner", ())))
    ]


def parts(node: Node, kind: str) -> list[Node]:
    return [each for each in node.get("inner", ()) if each.get("kind") == kind]


def type_of(node: Node) -> str:
    return node["type"]["qualType"].replace("_Bool", "bool")


def templates(node: Node) -> Iterator[tuple[str, str, str]]:
    """A name, its value with {} for a number, and the expression that gives the number."""
    name = node.get("name")
    if node["kind"] == "FunctionDecl":
        yield f"function {name}", type_of(node), "0"
    elif node["kind"] in ("TypedefDecl", "VarDecl"):
        yield (
            f"{'type' if node['kind'] == 'TypedefDecl' else 'variable'} {name}",
            type_of(node),
            "0",
        )
    for constant in parts(node, "EnumConstantDecl"):
        yield f"constant {constant['name']}", "{}", constant["name"]
    if fields := parts(node, "FieldDecl"):
        struct = f"{node['tagUsed']} {name}"
        grows = fields[0]["name"] == "size"
        yield f"sizeof {struct}", "at least {}" if grows else "{}", f"sizeof({struct})"
        for field in fields:
            offset = f"__builtin_offsetof({struct}, {field['name']})"
            yield f"member {name}.{field['name']}", f"{type_of(field)} at {{}}", offset


def evaluate(header: Path, expressions: list[str]) -> list[str]:
    calls = "".join(f'printf("%lld\\n", (long long)({each}));\n' for each in expressions)
    source = f'#include <stdio.h>\n#include "{header}"\nint main(void) {{\n{calls}}}\n'
    with tempfile.TemporaryDirectory() as folder:
        run("clang", "-xc", "-", "-o", f"{folder}/numbers", feed=source)
        return run(f"{folder}/numbers").split()


def macros(header: Path) -> Facts:
    """Of those that are not numbers, only the name counts."""
    text = run("clang", "-dM", "-E", "-xc", header)
    found = sorted(re.findall(r"^#define (TENSORD_\w+)(\S*) ?(.*)", text, re.M))
    number = re.compile(r"(U?INT\d+_\w+|[\dux()<-]| )+")
    return {
        f"macro {name}{arguments}": body if number.fullmatch(body) else ""
        for name, arguments, body in found
        if not name.endswith("_H")
    }


def header_facts(header: Path) -> Facts:
    rows = [row for node in declarations(header) for row in templates(node)]
    numbers = evaluate(header, [expression for _, _, expression in rows])
    facts = {name: value.format(n) for (name, value, _), n in zip(rows, numbers, strict=True)}
    return facts | macros(header)


def library_facts(library: Path) -> Facts:
    (soname,) = re.findall(r"SONAME +(\S+)", run("objdump", "-p", library))
    symbols = re.findall(r" [^A ] (\w+)@*(\S*)", run("nm", "--dynamic", "--defined-only", library))
    return {"soname": soname} | {f"symbol {name}@{version}": "" for name, version in symbols}
