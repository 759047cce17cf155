"""The reports of tensorctl bench, mostly from the made-up results of report_samples.c."""

import csv
import functools
import json
import math
import os
import re
import subprocess

import numpy as np
import pytest
from harness.daemon import BUILD, ROOT
from harness.page import plotted, read_page, text_of, with_class
from harness.tensorctl import Tensorctl

FILES = ["r.json", "r.csv", "series.csv", "r.html"]
SAMPLES = ["single", "staged", "errors", "empty", "sweep", "shapes", "search"]


def start(folder, *words, under=(), **options):
    command = [*under, BUILD / "testbin" / "report_samples", *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(command, cwd=folder, timeout=60, check=False, **{**pipes, **options})


class Reports:
    def __init__(self, folder, table):
        self.table = table
        self.json = json.loads((folder / "r.json").read_text())
        self.page = read_page(folder / "r.html")
        self.csv, self.series = (self.rows(folder / name) for name in FILES[1:3])

    @staticmethod
    def rows(path):
        lines = path.read_text(encoding="utf-8").splitlines()
        rows = list(csv.DictReader(lines, strict=True))
        assert all(None not in row and None not in row.values() for row in rows)
        return rows


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    @functools.cache
    def make(sample, name="demo"):
        folder = tmp_path_factory.mktemp(sample)
        done = start(folder, sample, name, *FILES)
        assert done.returncode == 0, done.stderr
        return Reports(folder, done.stdout.decode())

    return make


def test_the_table_of_one_run(report):
    assert report("single").table.splitlines() == [
        "demo, 8 in flight, 10.0 s",
        "",
        "requests    200,000",
        "errors      0",
        "checked     100",
        "rate        20,000 req/s",
        "throughput  0.240 GB/s",
        "",
        "latency       mean      p50      p90      p95      p99    p99.9      max",
        "total       500 us   400 us   800 us  1.20 ms  1.60 ms  3.20 ms  6.40 ms",
        "  network   300 us   240 us   480 us   720 us   960 us  1.92 ms  3.84 ms",
        "  queue    50.0 us  40.0 us  80.0 us   120 us   160 us   320 us   640 us",
        "  compute   150 us   120 us   240 us   360 us   480 us   960 us  1.92 ms",
    ]


@pytest.mark.parametrize(
    ("sample", "phrase"),
    [
        ("errors", "UNAVAILABLE 20,000 9.09% demo"),
        ("errors", "p99 at most 1.00 ms 1.60 ms MISSED"),
        ("errors", "待機 0 0 0 0 - - - -"),
        ("near_miss", "p99 at most 1.599 ms 1.6 ms MISSED"),
        ("strict_miss", "p99 under 1.6 ms 1.6 ms MISSED"),
        ("capped", "is 32,000 req/s. No higher one was tried."),
        ("shapes", "The most data moves at shape 256x256: 5.00 GB/s."),
        ("empty", "8 in flight, 0 s (interrupted)"),
        ("sweep", "RESOURCE_EXHAUSTED 14"),
        ("sweep", "fastest, generator-limited"),
        ("sweep", "The fastest run is at concurrency 64: 55,652 req/s"),
        ("shapes", "The fastest run before the interrupt is at shape 2048x2048"),
        ("search", "13.3 ms missed p99"),
        ("search", "The highest rate that held a p99 of 2.00 ms is 40,000 req/s."),
    ],
)
def test_the_table_and_the_page_say_the_same(report, sample, phrase):
    reports = report(sample)
    assert phrase in " ".join(reports.table.split())
    on_page = " ".join(" ".join(reports.page.itertext()).split())
    assert phrase in on_page.replace("\N{EN DASH}", "-")


def test_a_note_is_printed_once_for_a_sweep(report):
    notes = [line for line in report("sweep").table.splitlines() if line.startswith("note")]
    assert notes == ["note: At concurrency 16 (one of 2 such runs): The queue was full."]


def test_wide_characters_and_long_names_keep_the_columns(report):
    lines = report("staged", "n" * 60).table.split("\ntenant")[1].splitlines()
    assert lines[1] == "n" * 60
    assert len("tenant" + lines[0]) == len(lines[2]) == len(lines[3]) + len("待機")


def test_the_json(report):
    got = report("errors").json
    assert (got["requests"], got["errors"], got["rps"]) == (220000, 20000, 20000)
    assert (got["errors_by_code"], got["wrong"]) == ({"UNAVAILABLE": 20000}, 1)
    assert list(got["latency_us"].values()) == [200, 500, 400, 800, 1200, 1600, 3200, 6400]
    assert got["mean_parts_us"] == {"backlog": 0, "network": 300, "queue": 50, "compute": 150}
    missed = {"name": "p99", "unit": "us", "at_most": 1000, "measured": 1600, "met": False}
    assert (got["thresholds"], got["passed"]) == ([missed], False)
    assert [(e["name"], e["rps"]) for e in got["entries"]] == [("demo", 15000), ("softmax", 5000)]
    assert got["started"] == "2023-11-14T22:13:20Z"


def test_the_top_of_the_json_is_the_run_that_a_search_found(report):
    got = report("search").json
    assert got["search"] == {"target_p99_us": 2000, "found_rps": 40000}
    assert got["rps"] == got["runs"][got["headline"]]["rps"] == 40000
    assert [run["passed"] for run in got["runs"]] == [True, True, True, False, False, True, False]


def test_the_manual_names_every_key_and_column(report):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*map(keys, value.values()))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    errors, search = report("errors"), report("search")
    used = keys([errors.json, search.json, errors.csv, errors.series]) - {"UNAVAILABLE"}
    manual = (ROOT / "docs" / "bench-reports.md").read_text()
    assert used - set(re.findall(r"`(\w+)`", manual)) == set()


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_csv_has_the_figures_of_the_json(report, sample):
    reports = report(sample)
    runs = reports.json["runs"]
    parts = [p for r in runs for p in (r, *r["stages"], *r["entries"], *r["tenants"])]
    slices = [interval for run in runs for interval in run["intervals"]]
    for row, want in zip(reports.csv + reports.series, parts + slices, strict=True):
        for key in ("requests", "errors", "seconds", "rps"):
            assert float(row[key]) == want[key]
        for key, value in {**want["latency_us"], **want.get("mean_parts_us", {})}.items():
            cell = row[f"{key}_us"]
            assert float(cell) == value if want["requests"] > want["errors"] else cell == ""
        codes = [f"{code}:{count}" for code, count in want.get("errors_by_code", {}).items()]
        assert row.get("errors_by_code", "").split() == codes


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_page_stands_alone(report, sample):
    page = report(sample).page
    assert not re.search(r"url\(|@import|\bnan\b|\binf\b", text_of(page))
    for element in page.iter():
        assert element.tag not in {"script", "img", "iframe", "object", "a", "use", "image"}
        assert element.get("href", "data:,") == "data:,"
        assert not re.search(r"\bnan|\binf\b|url\(", " ".join(map(str, element.attrib.values())))
    titles = {figure.find(".//h3").text for figure in page.iter("figure")}
    needed = {"Latency by percentile", "Latency over time", "Latency against throughput"}
    assert not titles if sample == "empty" else needed <= titles


def test_an_empty_page_says_why(report):
    page = report("empty").page
    assert [badge.text for badge in with_class(page, "b", "badge")] == ["Interrupted"]
    assert "Nothing was measured. The run was interrupted" in text_of(page)


def test_the_plots_of_a_run_read_true_against_their_axes(report):
    reports = report("errors")
    (run,) = reports.json["runs"]
    middles = [(i["start_seconds"] + i["seconds"] / 2, i) for i in run["intervals"]]
    p99 = [(time, i["latency_us"]["p99"] / 1e6) for time, i in middles]
    before, after = plotted(reports.page, "Latency over time", "orange")
    np.testing.assert_allclose(before + after, p99[:50] + p99[60:], rtol=0.002)
    (failed,) = plotted(reports.page, "Throughput over time", "red")
    want = [(time, i["errors"] / i["seconds"]) for time, i in middles]
    np.testing.assert_allclose(failed, want, rtol=0.002, atol=1e-6)
    (curve,) = plotted(reports.page, "Latency by percentile", "blue")
    points = run["percentiles"]
    want = [(-math.log10(1 - p["percentile"] / 100), p["latency_us"] / 1e6) for p in points]
    np.testing.assert_allclose(curve[:-1], want, rtol=0.004)
    assert curve[-1][1] == pytest.approx(run["latency_us"]["max"] / 1e6, rel=0.002)


def test_bands_mark_where_the_stages_ran(report):
    bands = with_class(report("piled_up").page.find(".//figure"), "svg", "stage")
    assert [band.get("x") for band in bands] == ["0.00%", "20.00%", "50.00%", "70.00%"]


@pytest.mark.parametrize("sample", ["sweep", "search"])
def test_the_plot_of_a_series_goes_from_light_to_heavy_load(report, sample):
    reports = report(sample)
    runs = sorted(reports.json["runs"], key=lambda run: float(run["label"]))
    (line,) = plotted(reports.page, "Latency against throughput", "orange")
    want = [(run["rps"], run["latency_us"]["p99"] / 1e6) for run in runs]
    np.testing.assert_allclose(line, want, rtol=0.002)


@pytest.mark.parametrize("sample", ["errors", "shapes"])
@pytest.mark.parametrize(
    ("name", "shown"),
    [
        (b"</title></svg><script>alert(1)</script>", None),
        (b'" onload="x" \' &amp; <!-- %s%n, a', None),
        ("größe 日本語".encode(), None),
        (b"a\x1b[2J\r\nb\t\xff\xe2\x80\xaec", r"a\x1b[2J\x0d\x0ab\x09\xff\xe2\x80\xaec"),
    ],
)
def test_names_stay_text(report, sample, name, shown):
    shown = shown or name.decode()
    filler = "Z" * len(shown.encode())  # An axis has fewer labels if they are long.
    plain, reports = report(sample, filler), report(sample, name)
    for want, got in zip(plain.page.iter(), reports.page.iter(), strict=True):
        assert (got.tag, got.attrib.keys()) == (want.tag, want.attrib.keys())
        assert text_of(got) == text_of(want).replace(filler, shown)
    assert reports.table.split() == plain.table.replace(filler, shown).split()
    assert {row["title"] for row in reports.csv + reports.series} == {shown}
    assert reports.json["title"] == name.decode(errors="backslashreplace")


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *[(f"{sign}1+1", f"'{sign}1+1") for sign in "=+-@\N{FULLWIDTH EQUALS SIGN}"],
        ("  =A1", "'  =A1"),
        ("\t=A1", r"\x09=A1"),
        ('a","=A1', 'a","=A1'),
        ("a;=A1;b", "a;'=A1;b"),
        ("a=b-c", "a=b-c"),
    ],
)
def test_a_spreadsheet_runs_no_name(report, name, cell):
    row = report("staged", name).csv[-2]
    assert (row["title"], row["name"]) == (cell, cell)
    assert report("shapes", name).series[0]["label"] == cell


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["new", "nowhere/r.csv"], "CSV report 'nowhere/r.csv': cannot write it: No such file"),
        (["."], "Is a directory"),
        (["nowhere/"], "No such file"),
        (["old/r.json"], "Not a directory"),
        (["n" * 2000], "File name too long"),
        ([""], "the path is empty"),
        (["/dev/stdin"], "open only for reading"),
        (["/dev/fd/99"], "Bad file descriptor"),
        (["new", "./new"], "the JSON report goes there too"),
        (["old", "link"], "the JSON report goes there too"),
        (["-", "/dev/stdout"], "the JSON report goes there too"),
        (["./mix.yaml"], "it would replace the scenario"),
    ],
)
def test_a_bad_path_is_refused_and_nothing_changes(tmp_path, paths, message):
    for name in ("old", "mix.yaml"):
        (tmp_path / name).write_text("kept")
    (tmp_path / "link").symlink_to("old")
    env = {**os.environ, "SCENARIO": "mix.yaml"}
    done = start(tmp_path, "single", "demo", *paths, env=env, input=b"")
    assert (done.returncode, done.stdout) == (2, b"")
    assert message in done.stderr.decode()
    found = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert found == dict.fromkeys(["old", "mix.yaml", "link"], "kept")


def test_a_failed_write_keeps_the_old_file_and_the_other_reports(tmp_path):
    # Python ignores SIGXFSZ, as tensorctl does, and the child inherits that.
    limited = {"under": ("prlimit", "--fsize=10000"), "restore_signals": False}
    (tmp_path / "r.html").write_text("kept")
    done = start(tmp_path, "single", "demo", *FILES, **limited)
    assert done.returncode == 1
    assert done.stderr.decode() == (
        "JSON report 'r.json': cannot write it: File too large; "
        "HTML report 'r.html': cannot write it: File too large\n"
    )
    assert sorted(os.listdir(tmp_path)) == ["r.csv", "r.html", "series.csv"]
    assert (tmp_path / "r.html").read_text() == "kept"
    assert b"20,000 req/s" in done.stdout


def test_a_report_on_stdout_takes_the_place_of_the_table(tmp_path):
    done = start(tmp_path, "single", "demo", "/dev/null", "-", "/dev/null")
    assert [row["rps"] for row in csv.DictReader(done.stdout.decode().splitlines())] == ["20000"]
    assert not os.listdir(tmp_path)


def test_a_named_pipe_is_opened_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(["cat", "pipe"], cwd=tmp_path, stdout=subprocess.PIPE) as reader:
        try:
            assert start(tmp_path, "single", "demo", "pipe").returncode == 0
            assert json.loads(reader.communicate(timeout=60)[0])["rps"] == 20000
        finally:
            reader.kill()


def test_a_scenario_gives_all_its_reports(daemon, tmp_path):
    name = "=<b>größe</b>"
    mix = [{"name": name, "op": "add"}, {"op": "gelu"}]
    (tmp_path / "mix.yaml").write_text(json.dumps({"name": name, "mix": mix, "requests": 40}))
    flags = ["--json-file", "--csv", "--series-csv", "--html"]
    words = [word for pair in zip(flags, FILES, strict=True) for word in pair]
    table = Tensorctl(daemon.address, tmp_path)("bench", "--scenario", "mix.yaml", *words)
    reports = Reports(tmp_path, table)
    assert table.startswith(f"{name}, 1 in flight")
    assert reports.page.find(".//h1").text == reports.json["entries"][0]["name"] == name
    rows = [(row["name"], row["requests"]) for row in reports.csv]
    first = reports.json["entries"][0]["requests"]
    assert rows == [("", "40"), (f"'{name}", str(first)), ("gelu", str(40 - first))]
    assert sum(int(row["requests"]) for row in reports.series) == 40


@pytest.mark.parametrize("flag", ["--json-file", "--csv", "--series-csv", "--html"])
def test_no_load_is_sent_for_a_report_that_cannot_be_written(daemon, tmp_path, flag):
    ctl = Tensorctl(daemon.address, tmp_path)
    before = ctl.json("status")["devices"][0]["completed"]
    message = ctl.fails("bench", "add", "--requests", "5", flag, "nowhere/r", status=2)
    assert "'nowhere/r': cannot write it: No such file or directory" in message
    assert ctl.json("status")["devices"][0]["completed"] == before
