"""The guard itself: a planted break is named, and an addition passes."""

import json
import types
from pathlib import Path

import pytest
from compat import facts, list_c, list_programs, list_protocol, list_python
from compat.facts import Facts
from compat.scripts import mismatch
from google.protobuf import text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

# The recorded value, today's, and whether that keeps it.
VALUES = [
    ("int", "long", False),
    ("includes a b", "includes b c a", True),
    ("includes a b", "includes a", False),
    ("includes a", "", False),
    ("includes a", "includes a:str", True),
    ("includes a:str", "includes a", False),
    ("at least 40", "at least 48", True),
    ("at least 40", "at least 32", False),
    ("at most f32=2", "at most f32=1 f64=9", True),
    ("at most f32=2", "at most f32=2.5", False),
    ("at most f32=2", "at most f64=2", False),
    ("(a)", "(a, b=1, *, c=2, **d)", True),
    ("(a)", "(a=1)", True),
    ("(a, /)", "(b)", True),
    ("(*, a=1)", "(b=2, a=1)", True),
    ("(a)", "(b)", False),
    ("(a)", "(a, /)", False),
    ("(a)", "(*, a)", False),
    ("(a)", "(a, b)", False),
    ("(a)", "(a, *, b)", False),
    ("(a, b)", "(b, a)", False),
    ("(a=1)", "(a=2)", False),
    ("(a=1)", "(a)", False),
    ("(a, b=1)", "(a)", False),
    ("(a, *, b=1)", "(a, *, c=1)", False),
    ("(a, /, *, b=1)", "(b=1)", False),
    ("(a, *rest)", "(a, b=1, *rest)", False),
    ("(a, **rest)", "(a)", False),
]


@pytest.mark.parametrize(("old", "new", "kept"), VALUES)
def test_what_a_value_may_become(old: str, new: str, kept: bool) -> None:
    assert len(facts.breaks(facts.lines_of({"x": old}), {"x": new})) == (not kept)


def broken_names(before: Facts, after: Facts) -> list[str]:
    found = facts.breaks(facts.lines_of(before), after)
    assert facts.additions(facts.lines_of(before), after), "the additions went unnoticed"
    return [max((name for name in before if text.startswith(name)), key=len) for text in found]


def test_recording_only_adds(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(facts, "NAMES", tmp_path)
    for today in ({"a": "includes 1", "b": ""}, {"a": "includes 1 2", "c": "3"}) * 2:
        facts.append("area", facts.additions(facts.recorded("area"), today))
    assert facts.recorded("area") == ["a: includes 1", "b", "a: includes 1 2", "c: 3"]
    assert facts.breaks(facts.recorded("area"), today) == ["b is gone"]


def changed(text: str) -> tuple[str, str]:
    """The text before and after. In it, <old|new> is a change."""
    pieces = [piece.partition("|") for piece in text.replace(">", "<").split("<")]
    return "".join(old for old, _, _ in pieces), "".join(n if bar else o for o, bar, n in pieces)


def test_changes_to_a_header(tmp_path: Path) -> None:
    header = """
        #define TENSORD_FLAG <1u|2u>
        <|#define TENSORD_NEW 4u>
        enum tensord_kind { TENSORD_A, <|TENSORD_C,> TENSORD_B <|, TENSORD_D> };
        struct tensord_grows { long size; <|long more;> };
        struct tensord_fixed { long a; <|long more;> };
        struct tensord_moved { long size; <|long more;> long a; };
        typedef void tensord_callback(<int|long>);
        int tensord_changed(<int|unsigned> a);
        int tensord_same(int <a|b>);
        int <tensord_old|tensord_new>(void);
    """
    found = []
    for text in changed(header):
        (tmp_path / "a.h").write_text(text)
        found.append(list_c.header_facts(tmp_path / "a.h"))
    assert broken_names(*found) == [
        "constant TENSORD_B",
        "sizeof struct tensord_fixed",
        "member tensord_moved.a",
        "type tensord_callback",
        "function tensord_changed",
        "function tensord_old",
        "macro TENSORD_FLAG",
    ]


def test_a_missing_tool_fails_the_guard(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(AssertionError, match="the guard needs clang"):
        list_c.header_facts(tmp_path / "a.h")


def test_changes_to_the_protocol() -> None:
    file = """
        name: "a.proto" package: "p" options { go_package: "<a|b>" }
        service { name: "S"
          method { name: "Same" } method { name: "<Old|New>" }
          method { name: "Streams" <|server_streaming: true> } }
        enum_type { name: "Grows" value { name: "A" } <|value { name: "B" number: 1 }> }
        enum_type { name: "Moves" value { name: "A" number: <0|1> } }
        message_type { name: "M" oneof_decl { name: "o" }
          field { number: 1 name: "<a|renamed>" } field { number: <2|9> name: "b" }
          field { number: 3 type: <TYPE_INT64|TYPE_SINT64> }
          field { number: 4 <|label: LABEL_REPEATED> } field { number: 5 <|oneof_index: 0> }
          field { number: 6 name: "same" } <|field { number: 7 name: "new" }> }
    """
    files = [text_format.Parse(text, FileDescriptorProto()) for text in changed(file)]
    assert broken_names(*map(list_protocol.file_facts, files)) == [
        *("rpc p.S/Old", "rpc p.S/Streams", "file a.proto", "enum p.Moves"),
        *(f"field {number} of p.M" for number in range(1, 6)),
    ]


def test_changes_to_a_python_module() -> None:
    source = """if True:
        def grows(a<|, b=1>): ...
        def <old|new>(): ...
        def <_private|_other>(): ...
        <|async >def waits(): ...
        class C:
            def method(self, <a|b>): ...
            def <__add__|__sub__>(self, other): ...
            <shape|form> = property()
    """
    modules = [types.ModuleType("m"), types.ModuleType("m")]
    for module, text in zip(modules, changed(source), strict=True):
        exec(text, vars(module))
    assert broken_names(*map(list_python.package_facts, modules)) == [
        *("m.C.method", "m.C attributes", "m.C operators", "m.old", "m.waits")
    ]


def test_changes_to_flags() -> None:
    text = """
  <-o, |>--output FILE   Where
  <|-k, >--keep          Gains a letter
  --<old|new> N          Renamed
  --check<| WHAT>        Takes a value
  --listen ADDR          Where.
                         May be repeated. Default: <a:1|a:2>.
"""
    found = [list_programs.flag_facts("c", each) for each in changed(text)]
    assert broken_names(*found) == ["c --output", "c --old", "c --check", "c --listen"]


def test_changes_to_metrics() -> None:
    text = """
# TYPE <old|new> gauge
# TYPE kind <gauge|counter>
# TYPE gains gauge
gains{a="1"<|,b="2">} 1
# TYPE loses histogram
loses_bucket{<a="1",|>le="1"} 1
"""
    found = map(list_protocol.metric_facts, changed(text))
    assert broken_names(*found) == ["gauge old", "gauge kind", "histogram loses"]


def test_changes_to_json() -> None:
    before = {"gains": {"a": 1}, "loses": [{"a": 1, "b": 2}], "type": {"a": 1}}
    after = {"gains": {"a": 1.5, "b": 2}, "loses": [{"a": 1}], "type": {"a": "1"}}
    found = [list_programs.json_facts([("c", each)]) for each in (before, after)]
    assert broken_names(*found) == ["c .loses[]", "c .type"]


def test_changes_to_a_schema() -> None:
    text = """{
      "definitions": {"probe": {"properties": {"<old|new>": {"type": "integer"}}}},
      "properties": {"live": {"$ref": "#/definitions/probe"},
        "gains": {"enum": ["a"<|, "b">]}, "loses": {"enum": ["a"<, "b"|>]}}}"""
    found = [list_programs.schema_facts(json.loads(each)) for each in changed(text)]
    assert broken_names(*found) == ["schema .live", "schema .loses"]


@pytest.mark.parametrize(
    ("got", "message"),
    [
        ({"a": [1.0, {"b": 0, "c": 3}], "d": 4}, ""),
        ({"a": [2, {"b": 0}]}, "reply.a[0] was 1 and is 2"),
        ({"a": [1, {"b": False}]}, "reply.a[1].b was 0 and is False"),
        ({"a": [1, {}]}, "reply.a[1].b is gone"),
        ({"a": [1]}, "reply.a was [1, {'b': 0}] and is [1]"),
    ],
)
def test_a_reply_may_only_gain_keys(got: object, message: str) -> None:
    assert mismatch({"a": [1, {"b": 0}]}, got) == message
