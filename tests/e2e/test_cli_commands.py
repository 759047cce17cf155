"""tensorctl's commands, flags and exit statuses."""

import json
import re
import shlex

import grpc
import pytest
import tensord
from harness.daemon import ROOT
from harness.mock import Mock, Stall, stock_messages
from harness.tensorctl import Tensorctl

COMMANDS = ["status", "ops", "run", "eval", "put", "get", "ls", "move", "rm", "models"]
COMMANDS += ["infer", "bench", "fuzz", "top", "evict", "token", "cert"]
PAGES = {"top": "monitoring", "evict": "monitoring"}


@pytest.fixture
def ctl(daemon, tmp_path):
    return Tensorctl(daemon.address, tmp_path)


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples_and_the_manual_has_every_flag(ctl, command):
    text = ctl(*command.split(), "--help")
    assert text.startswith(f"Usage: tensorctl {command}")
    assert re.search(rf"Examples:\n  tensorctl {command}", text)
    pages = [ROOT / "docs" / f"{name}.md" for name in ("cli", PAGES.get(command, command))]
    manual = "".join(page.read_text() for page in pages if page.exists())
    assert [flag for flag in re.findall(r"--[a-z-]+", text) if flag not in manual] == []
    if not command:
        assert re.findall(r"^  ([a-z]+)  +[A-Z]", text, re.M) == COMMANDS


def test_version(ctl):
    assert ctl("--version") == f"tensorctl {tensord.__version__}\n"
    assert ctl.json("--version") == {"version": tensord.__version__}


def test_status(ctl):
    status = ctl.json("status")
    assert status["version"] == tensord.__version__
    assert [device["name"] for device in status["devices"]] == ["cpu"]
    assert status["limits"]["max_message_bytes"] == 128 << 20
    text = ctl("status")
    assert "messages of 128 MiB, rank 16" in text and "\ncpu  " in text


def test_status_counts_a_repeated_plan(ctl):
    def counts():
        line = re.search(r"\nplans +[1-9]\d* cached in .*, (\d+) hits, (\d+) misses", ctl("status"))
        return int(line[1]), int(line[2])

    words = ("eval", "sum(a * 2)", "a=[1,2]")
    ctl(*words)
    hits, misses = counts()
    ctl(*words)
    assert counts() == (hits + 1, misses)


def test_status_shows_sessions_tensors_and_plans():
    reply = stock_messages().StatusReply(
        sessions=3,
        plan_cache={"plans": 4, "bytes": 1536, "hits": 50, "misses": 6},
        devices=[{"name": "cpu", "resident_tensors": 7, "resident_bytes": 8 << 20}],
    )
    with Mock(lambda *_: reply.SerializeToString()) as mock:
        text = Tensorctl(mock.address)("status")
    assert "\nsessions  3\nplans     4 cached in 1.5 KiB, 50 hits, 6 misses\n" in text
    assert "\n  tensors 7 resident in 8 MiB\n" in text


def test_ops(ctl, daemon):
    with tensord.connect(daemon.address) as td:
        names = [op.name for op in td.ops()]
    assert [op["name"] for op in ctl.json("ops")["ops"]] == names
    assert re.findall(r"^  (\S+)", ctl("ops"), re.M) == names
    text = ctl("ops", "sum")
    assert re.search(r"^  keepdims +bool", text, re.M)
    assert re.search(r"^i8 +i64 +deterministic +exact$", text, re.M)


@pytest.mark.parametrize(
    ("words", "dtype", "shape", "values"),
    [
        ("mul f32:[[1,2],[3,4]] 2.5", "f32", [2, 2], [2.5, 5, 7.5, 10]),
        ("add [1,2] -3", "i64", [2], [-2, -1]),
        ("add u64:[1] 18446744073709551614", "u64", [1], [2**64 - 1]),
        ("maximum [true,false] false", "bool", [2], [True, False]),
        ("mul [1.0,-1,0] -inf", "f64", [3], ["-inf", "inf", "nan"]),
        ("cast [0.1] dtype=f32", "f32", [1], [0.10000000149011612]),
        ("sum [[1,2],[3,4]]", "i64", [], [10]),
        ("sum axis=-1 [[1,2],[3,4]] keepdims=true", "i64", [2, 1], [3, 7]),
        ("sum [[1,2],[3,4]] axis=0,1 dtype=float32", "f32", [], [10]),
        ("sum [[1,2]] axis=[]", "i64", [1, 2], [1, 2]),
        ("relu i8:[[],[]] --device cpu --require exact", "i8", [2, 0], []),
    ],
)
def test_run(ctl, words, dtype, shape, values):
    assert ctl.json("run", *words.split()) == {"dtype": dtype, "shape": shape, "values": values}


def test_a_dry_run_computes_and_writes_nothing(ctl, tmp_path):
    words = ["run", "floor_div", "i32:[[1,2]]", "0", "--dry-run", "-o", "out.npy"]
    assert ctl(*words).startswith("i32 [1,2] on cpu (dry run)\n")
    trial = ctl.json(*words)
    assert (trial["dtype"], trial["shape"], trial["device"]) == ("i32", [1, 2], "cpu")
    assert "div(" in trial["plan"]
    assert not list(tmp_path.iterdir())


def test_what_run_sends():
    words = (
        "run any 1 -1.5 true 9223372036854775808 n=-2 x=1e3 on=False s=f32 ints=(0,-1) mixed=1,.5 "
        "none=[] --device=cuda:1 --require exact --require max_ulp --dry-run"
    )
    with Mock() as mock:
        Tensorctl(mock.address)(*words.split())
    messages = stock_messages()

    def numbers(field, *values):
        return [messages.Scalar(**{field: value}) for value in values]

    scalars = [
        *numbers("int_value", 1),
        *numbers("float_value", -1.5),
        *numbers("bool_value", True),
        *numbers("uint_value", 2**63),
    ]
    assert mock.received[0].call == messages.CallRequest(
        op="any",
        inputs=[{"scalar": scalar} for scalar in scalars],
        attrs={
            "n": {"int_value": -2},
            "x": {"float_value": 1000},
            "on": {"bool_value": False},
            "s": {"string_value": "f32"},
            "ints": {"list_value": {"items": numbers("int_value", 0, -1)}},
            "mixed": {"list_value": {"items": numbers("float_value", 1, 0.5)}},
            "none": {"list_value": {}},
        },
        device="cuda:1",
        require=["exact", "max_ulp"],
        dry_run=True,
    )


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("run add [[1,2,3],[4,5,6]] [1,2,3,4]", "INVALID_ARGUMENT", "[2,3] and [4] do not"),
        ("run sigmod [1]", "NOT_FOUND", "sigmoid"),
        ("ops sigmod", "NOT_FOUND", "sigmoid"),
        ("run sum [1.5] --require exact", "FAILED_PRECONDITION", "exact"),
        ("run relu [1] --device cuda:7", "FAILED_PRECONDITION", "cuda:7"),
        ("run relu absent.npy", "INVALID_ARGUMENT", "absent.npy: cannot read it: No such file"),
        ("run relu @bias", "NOT_FOUND", "bias"),
        ("status --addr unix:absent", "UNAVAILABLE", "cannot reach the daemon at unix:absent"),
    ],
)
def test_a_failed_request_exits_with_1(ctl, words, code, cause):
    out, err = ctl.finish(ctl.start(*words.split(), "--json"), status=1)
    error = json.loads(out)["error"]
    assert error["code"] == code and error["reason"]
    assert cause in error["message"] and error["message"] in err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "no command"),
        ("stat", "unknown command 'stat'"),
        ("status now", "unexpected argument 'now'"),
        ("--dry-run run add 1 2", "flags come after it"),
        ("status --json=yes", "takes no value"),
        ("status --addr", "needs a value"),
        ("status --addr gpubox", "has no port"),
        ("status --addr ''", "has no port"),
        ("status --timeout soon", "--timeout: 'soon'"),
        ("run", "run needs OP"),
        ("run relu [[1],[2,3]]", "ragged"),
        ("run relu '// note\n[1]'", "expected a number at character 1"),
        ("run sum [1] axis=", "no value"),
        ("run relu [1] device=cpu", "use --device"),
        ("run relu [1] -o out.csv", "end the name with .npy or .safetensors"),
        ("run add [1] x=@bias", "write '@bias'"),
        ("run relu @", "name cannot be empty"),
        ("put bias", "put needs NAME INPUT"),
        ("get bias -o out.csv", "end the name with"),
        ("rm bias ''", "name cannot be empty"),
        ("move bias ''", "device is empty"),
        ("bench add a.npy", "bench makes its own inputs"),
        ("bench add --shape 2by3", "not a shape"),
        ("bench add --concurrency 0", "--concurrency"),
    ],
)
def test_wrong_usage_exits_with_2_and_sends_nothing(words, cause):
    with Mock() as mock:
        err = Tensorctl(mock.address).fails(*shlex.split(words), status=2)
    assert cause in err and "--help" in err
    assert not mock.received


@pytest.mark.parametrize("words", ["status", "run relu [1]"])
def test_timeout(words):
    with Mock(Stall()) as mock:
        err = Tensorctl(mock.address).fails(*words.split(), "--timeout", "50ms")
    assert "DEADLINE_EXCEEDED" in err


def test_a_full_disk_under_stdout_is_a_failure(ctl):
    with open("/dev/full", "wb") as full:
        assert "No space left" in ctl.fails("run", "relu", "[1]", stdout=full)


def test_a_daemon_cannot_send_commands_to_the_terminal():
    def refuse(_message, context):
        context.set_trailing_metadata([("tensord-reason", "QUOTA")])
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "é\x1b[2J\nnext")

    with Mock(refuse) as mock:
        err = Tensorctl(mock.address).fails("status")
    assert err == "tensorctl: RESOURCE_EXHAUSTED (QUOTA): é\\x1b[2J\\x0anext\n"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"\x0a\x7f", "bad reply"),
        ([], "0 outputs"),
        ([{"dtype": "f32", "shape": [4], "data": b"1234"}], "needs 16 bytes, and 4 came"),
        ([{"dtype": "f32", "shape": [2**62, 4]}], "the daemon's result"),
        ([{"dtype": "f8", "data": b"1"}], "'f8'"),
    ],
)
def test_a_bad_reply_is_a_failure(reply, cause):
    if isinstance(reply, list):
        reply = stock_messages().CallReply(outputs=reply).SerializeToString()
    with Mock(lambda *_: reply) as mock:
        assert cause in Tensorctl(mock.address).fails("run", "any")
