"""Reads and plays the scripts of a release: requests and commands, with what each must give.

A step is a gRPC method, an HTTP request line or a command, and the indented lines under it:

    as TENANT           Whose token it has. Default: ann.
    header NAME: VALUE  Sent with the request.
    send TEXT           A body, or for gRPC a message in protobuf's text format.
    bytes HEX           That message as it is sent. record.py writes this line.
    status VALUE        The gRPC code, HTTP status or exit status, or `A or B`. Default: success.
    trailer NAME: VALUE For HTTP, a header of the reply.
    reply TEXT          A message, or JSON. The real one may have more keys, but not more items.
    prints TEXT         Part of the output.
    file NAME: TEXT     Part of a file that a command wrote.

A line that is indented further goes on with the one before it.
"""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import grpc
from compat.stage import Stage
from compat.tools import attempt
from google.protobuf import json_format, text_format
from harness.daemon import BUILD

WORDS = {"as", "header", "send", "bytes", "status", "trailer", "reply", "prints", "file"}


@dataclass
class Step:
    place: str
    title: str
    lines: list[tuple[str, str]]

    def all(self, word: str) -> list[str]:
        return [text for each, text in self.lines if each == word]

    def one(self, word: str, default: str) -> str:
        return next(iter(self.all(word)), default)

    def pairs(self, word: str) -> list[tuple[str, str]]:
        return [text.partition(": ")[::2] for text in self.all(word)]


class Outcome(NamedTuple):
    status: str
    trailers: dict[str, str]
    text: str
    replies: list[Any]


def read_steps(path: Path) -> list[Step]:
    steps: list[Step] = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        text = line.strip()
        if not text or text.startswith("#"):
            continue
        if not line.startswith(" "):
            steps.append(Step(f"{path.name}:{number}", text, []))
        elif not line.startswith("   "):
            word, _, rest = text.partition(" ")
            assert word in WORDS, f"{path}:{number}: unknown word {word!r}"
            steps[-1].lines.append((word, rest))
        elif steps[-1].lines:
            word, rest = steps[-1].lines.pop()
            steps[-1].lines.append((word, f"{rest} {text}"))
        else:
            steps[-1].title += f" {text}"
    return steps


def is_rpc(title: str) -> bool:
    return " " not in title and "/" in title


def fill_in_bytes(path: Path, stage: Stage) -> None:
    """Encodes each message that has not been yet."""
    title, lines = "", []
    entries = re.findall(r".*\n(?:   .*\n)*", path.read_text())
    for entry, following in zip(entries, [*entries[1:], ""], strict=True):
        lines.append(entry)
        if not entry.startswith((" ", "#")):
            title = entry.strip()
        elif entry.startswith("  send") and is_rpc(title) and not following.startswith("  bytes"):
            message = text_format.Parse(entry[len("  send") :], stage.types(title)[0]())
            lines.append(f"  bytes {message.SerializeToString(deterministic=True).hex()}\n")
    if lines != entries:
        path.write_text("".join(lines))


def as_dict(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def json_in(text: str) -> list[Any]:
    return [json.loads(text)] if text.startswith(("{", "[")) else []


def headers_of(step: Step, stage: Stage) -> list[tuple[str, str]]:
    token = stage.token(step.one("as", "ann"))
    return step.pairs("header") + [("authorization", f"Bearer {token}")] * bool(token)


def call(step: Step, stage: Stage) -> Outcome:
    assert len(step.all("bytes")) == len(step.all("send")), "a message has no bytes yet"
    messages = [bytes.fromhex(text) for text in step.all("bytes")] or [b""]
    method = stage.channel.stream_stream(f"/{step.title}")
    stream = method(iter(messages), metadata=headers_of(step, stage), timeout=60)
    try:
        replies = [as_dict(stage.types(step.title)[1].FromString(each)) for each in stream]
    except grpc.RpcError as error:
        return Outcome(error.code().name, dict(error.trailing_metadata()), error.details(), [])
    return Outcome("OK", {}, "", replies)


def ask(step: Step, stage: Stage) -> Outcome:
    verb, path = step.title.split()
    body = step.one("send", "").encode() + bytes.fromhex(step.one("bytes", ""))
    stage.http.request(verb, path, body or None, dict(headers_of(step, stage)))
    reply = stage.http.getresponse()
    headers = {name.lower(): value for name, value in reply.getheaders()}
    data = reply.read()
    length = int(headers.get("inference-header-content-length", len(data)))
    text = data[:length].decode() + data[length:].hex()
    return Outcome(str(reply.status), headers, text, json_in(data[:length].decode()))


def execute(step: Step, stage: Stage) -> Outcome:
    program, *words = shlex.split(step.title)
    words = [word.replace("$ADDR", stage.daemon.address) for word in words]
    env = stage.environment(step.one("as", "ann"))
    done = attempt(BUILD / "bin" / program, *words, cwd=stage.folder, env=env)
    replies = json_in(done.stdout) if "--json" in words else []
    return Outcome(str(done.returncode), {}, done.stdout + done.stderr, replies)


def mismatch(want: Any, got: Any, path: str = "reply") -> str:
    """Where got lacks or differs from something in want. Empty if nowhere."""
    if isinstance(want, dict) and isinstance(got, dict):
        found = [
            mismatch(item, got[key], f"{path}.{key}") if key in got else f"{path}.{key} is gone"
            for key, item in want.items()
        ]
    elif isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        found = [mismatch(item, got[i], f"{path}[{i}]") for i, item in enumerate(want)]
    else:
        same = want == got and isinstance(want, bool) == isinstance(got, bool)
        found = [] if same else [f"{path} was {want!r} and is {got!r}"]
    return next(filter(None, found), "")


def play_step(step: Step, stage: Stage) -> None:
    rpc, web = is_rpc(step.title), step.title.split()[0].isupper()
    got = (call if rpc else ask if web else execute)(step, stage)
    status = step.one("status", "OK" if rpc else "200" if web else "0")
    assert got.status in status.split(" or "), (
        f"the status was {status} and is {got.status}: {got.text}"
    )
    if not rpc:
        words = [word for word in step.title.split() if not word.startswith("-")]
        failed = f"{'HTTP' if web else 'tensorctl'} error"
        stage.outputs += [(failed if "error" in r else " ".join(words[:2]), r) for r in got.replies]
    if texts := step.all("reply"):
        kind = stage.types(step.title)[1] if rpc else None
        want = [as_dict(text_format.Parse(t, kind())) if kind else json.loads(t) for t in texts]
        assert not (wrong := mismatch(want, got.replies)), wrong
    assert not (wrong := mismatch(dict(step.pairs("trailer")), got.trailers, "trailer")), wrong
    for text in step.all("prints"):
        assert text in got.text, f"it printed {text!r}, and now prints {got.text!r}"
    for name, text in step.pairs("file"):
        assert text.encode() in (stage.folder / name).read_bytes(), f"{name} lacks {text!r}"


def play(path: Path, stage: Stage) -> list[str]:
    """A sentence for each step that no longer gives what it did."""
    failures = []
    for step in read_steps(path):
        try:
            play_step(step, stage)
        except (AssertionError, KeyError, OSError, ValueError, text_format.ParseError) as error:
            failures.append(f"{step.place}: {step.title[:60]}: {error}")
    return failures
