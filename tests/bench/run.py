"""Runs the benchmarks, each in a process of its own, and rewrites docs/performance.md.

A section's output replaces the text between its markers there, and its results replace their rows
in the table of targets. The rest of the page is left alone. run.sh installs what this needs.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from plots import draw

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.daemon import BUILD

HERE = Path(__file__).resolve().parent
MODELS = BUILD / "bench" / "models"
SECTIONS: dict[str, list[object]] = {
    "kernels": [],
    "fusion": ["--rounds", 3],
    "transport": ["--rounds", 7, "--seconds", 0.7],
    "resident": ["--rounds", 3, "--seconds", 0.7, "--round-trip"],
    "models": [MODELS, "--rounds", 7, "--seconds", 0.5],
    "serving": ["--minilm", MODELS / "minilm/1/model.onnx", "--rounds", 1],
}
# The first cell of each target's row, by the name that a section records it under.
TARGETS = {
    "kernel mean": "CPU kernels, geometric mean",
    "kernel rows": "CPU kernels, each row",
    "bandwidth": "Large CPU ops that wait for memory",
    "small calls": "Small `Call`",
    "large calls": "Inline tensors of 1 MiB and more",
    "cpu models": "Served MiniLM and ResNet on the CPU",
}


def processor_ticks() -> tuple[int, int]:
    """Those that a hypervisor gave to others while this machine wanted them, and all not idle."""
    user, nice, system, _, _, *interrupts, stolen = map(
        int, Path("/proc/stat").read_text().split()[1:9]
    )
    return stolen, user + nice + system + sum(interrupts) + stolen


def describe_host(before: tuple[int, int]) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    text = f"On {len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}"
    stolen, busy = (now - then for now, then in zip(processor_ticks(), before, strict=True))
    return text + (
        f"; the hypervisor withheld {stolen / busy:.0%} of their time." if stolen else "."
    )


def run_section(name: str) -> tuple[str, list[dict]]:
    command = [sys.executable, HERE / f"{name}.py", *map(str, SECTIONS[name])]
    with tempfile.NamedTemporaryFile("r") as records:
        before, lines = processor_ticks(), []
        environment = os.environ | {"TENSORD_BENCH_RECORDS": records.name}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as child:
            for line in child.stdout or ():
                print(line, end="", flush=True)
                lines.append(line)
        if child.returncode:
            sys.exit(f"{name} failed, so its part of the page is unchanged")
        text = f"{''.join(lines).strip()}\n\n{describe_host(before)}"
        return text, [json.loads(line) for line in records]


def replace_once(page: str, pattern: str, text: str) -> str:
    """Puts text between the two groups of the pattern."""
    page, count = re.subn(pattern, lambda found: found[1] + text + found[2], page)
    if count != 1:
        sys.exit(f"the page has {count} places, not one, that match {pattern}")
    return page


def rewrite(page: str, name: str, text: str, records: list[dict]) -> str:
    page = replace_once(page, rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", f"\n{text}\n\n")
    for record in records:
        if "target" in record:
            row = rf"(?m)^(\| {re.escape(TARGETS[record['target']])} \|[^|]*\|).*(\|)$"
            verdict = "met" if record["met"] else "**missed**"
            page = replace_once(page, row, f" {record['measured']} | {verdict} ")
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"all, or some of: {', '.join(SECTIONS)}")
    parser.add_argument("--page", type=Path, default=HERE.parents[1] / "docs" / "performance.md")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(sorted(unknown))}")

    for name in options.sections or SECTIONS:
        print(f"== {name}", flush=True)
        text, records = run_section(name)
        options.page.write_text(rewrite(options.page.read_text(), name, text, records))
        if points := [record for record in records if "plot" in record]:
            draw(points, options.page.parent / "plots" / f"{name}.svg")


if __name__ == "__main__":
    main()
