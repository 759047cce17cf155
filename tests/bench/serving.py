"""Drives tensord and Triton with perf_analyzer over loopback, and prints Markdown.

Triton is the server in nvidia-pytriton. That has only the Python backend, so the models run there
in ONNX Runtime's Python package; NVIDIA's container has a native backend, which is not measured.

run.sh makes its venv.

Where several requests are in flight, a short trial picks each server's best setup. Their rounds are
interleaved, and each figure is the median of its rounds. Their answers are compared once
beforehand. perf_analyzer shares the cores, so the processor time that a server takes for each
request is given too.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections import namedtuple
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from measure import compare, print_row

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import perf_analyzer
from harness.daemon import BUILD
from harness.models import DATATYPES, ModelClient, one_op_model, save_model, serve_models
from serving_peer.server import serve_with_triton
from transport import cpu_ms

# inputs is one row of a batch. A load is the batch of a request, and the requests in flight.
Work = namedtuple("Work", "name model inputs output loads target seconds")

SETUPS = {"plain": "", "batched": "dynamic_batching {}"}
TRITON_SETUPS = SETUPS | {"two_instances": "", "two_batched": SETUPS["batched"]}


def one_op():
    model = one_op_model("Relu", shape=("batch", 16))
    x = np.linspace(-1, 1, 16, dtype="f4")
    return Work("Relu of 16", model, {"x": x}, ("y", [16]), [(1, 1), (1, 16)], 3, 3)


def minilm(path):
    ids = np.random.default_rng(0).integers(1000, 30000, 128)
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    output = ("last_hidden_state", [128, 384])
    return Work(
        "MiniLM, 128 tokens", path.read_bytes(), inputs, output, [(1, 1), (1, 8), (8, 2)], 1, 6
    )


def save_setups(root, work, setups):
    lines = ["max_batch_size: 16"]
    for name, x in work.inputs.items():
        datatype = DATATYPES[x.dtype]
        lines.append(f'input {{ name: "{name}" data_type: TYPE_{datatype} dims: {x.size} }}')
    lines.append('output {{ name: "{}" data_type: TYPE_FP32 dims: {} }}'.format(*work.output))
    for setup, more in setups.items():
        instances = f"instance_group {{ kind: KIND_CPU count: {1 + setup.startswith('two')} }}"
        save_model(root, setup, work.model, config="\n".join([*lines, instances, more, ""]))
    return root


def check(servers, work):
    answers = []
    for server in servers.values():
        with ModelClient(server.address) as client:
            batch = {name: x[None] for name, x in work.inputs.items()}
            answers.append(client.infer("plain", batch)[work.output[0]])
    np.testing.assert_allclose(*answers, atol=1e-3)


def family_cpu_ms(pid):
    children = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError):
            children += (thread / "children").read_text().split()
    return cpu_ms(pid) + sum(map(family_cpu_ms, children))


def requests_served(server, model):
    with ModelClient(server.address) as client:
        return (
            client.ask("ModelStatistics", name=model).model_stats[0].inference_stats.success.count
        )


def load(server, model, protocol, flags, seconds):
    """Inferences a second, the median latency, and the server's µs for each request."""
    address = server.http if protocol == "http" else server.address
    requests, used = requests_served(server, model), family_cpu_ms(server.process.pid)
    report = perf_analyzer.analyze(protocol, address, model, *flags, window_ms=int(seconds * 280))
    used = family_cpu_ms(server.process.pid) - used
    requests = requests_served(server, model) - requests
    return report["Inferences/Second"], report["p50 latency"], 1000 * used / requests


def choose_setups(servers, flags, seconds):
    """Each server's fastest, in a trial over gRPC."""
    best = {}
    for name, server in servers.items():
        setups = SETUPS if name == "tensord" else TRITON_SETUPS
        rates = {s: load(server, s, "grpc", flags, seconds)[0] for s in setups}
        best[name] = max(rates, key=rates.get)
    return best


def measure(servers, best, protocol, flags, rounds, seconds):
    """Each server's setup, and its medians."""
    runs = {name: [] for name in servers}
    for _ in range(rounds):
        for name, server in servers.items():
            runs[name].append(load(server, best[name], protocol, flags, seconds))
    return {n: (best[n], *map(statistics.median, zip(*runs[n], strict=True))) for n in servers}


def run(work, options):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ours = serve_models(save_setups(folder / "tensord", work, SETUPS))
        servers = {"tensord": stack.enter_context(ours)}
        theirs = serve_with_triton(
            options.triton, save_setups(folder / "triton", work, TRITON_SETUPS)
        )
        servers["Triton"] = stack.enter_context(theirs)
        check(servers, work)
        data = folder / "inputs.json"
        data.write_text(json.dumps({"data": [{n: x.tolist() for n, x in work.inputs.items()}]}))
        seconds = options.seconds or work.seconds
        for batch, in_flight in work.loads:
            flags = ["--input-data", data, "-b", batch, "--concurrency-range", in_flight]
            flags += options.flag
            best = dict.fromkeys(servers, "plain")
            if in_flight > 1:
                best = choose_setups(servers, flags, seconds / 2)
            for protocol in ("grpc", "http"):
                results = measure(servers, best, protocol, flags, options.rounds, seconds)
                label = f"{work.name}, {protocol}, batch {batch}, {in_flight} in flight"
                for name, (setup, rate, p50, cost) in results.items():
                    is_ours = name == "tensord"
                    cells = [label if is_ours else "", name, setup.replace("_", " ")]
                    cells += [f"{figure:,.0f}" for figure in (rate, p50, cost)]
                    ratio = results["tensord"][1] / rate
                    print_row(cells + (["", ""] if is_ours else compare(ratio, work.target)))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--triton", type=Path, default=BUILD / "bench" / "triton", help="its venv")
    parser.add_argument("--minilm", type=Path, help="model.onnx of Xenova/all-MiniLM-L6-v2")
    parser.add_argument("--only", default="", help="models whose label contains this")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--seconds", type=float, help="for each server and round; 3, or 6 for MiniLM"
    )
    parser.add_argument("--flag", action="append", default=[], help="as in --flag=--async")
    options = parser.parse_args()
    if not perf_analyzer.PROGRAM:
        sys.exit("perf_analyzer is missing; tests/harness/perf_analyzer.sh installs it")
    if not (options.triton / "bin" / "python").exists():
        sys.exit(f"{options.triton} is not a venv; --help says how to make Triton's")
    if not options.minilm:
        print("MiniLM is skipped without --minilm.\n", file=sys.stderr)

    columns = ["Work", "Server", "Setup", "Inferences/s", "p50 (µs)", "CPU (µs a request)"]
    print_row([*columns, "tensord's rate over it", "Target"])
    print("|---|---|---|---:|---:|---:|---:|---|")
    for work in [one_op(), *([minilm(options.minilm)] if options.minilm else [])]:
        if options.only in work.name:
            run(work, options)


if __name__ == "__main__":
    main()
