"""Times models served by tensord against ONNX Runtime in this process, and prints Markdown.

    python tests/models/export.py FOLDER minilm resnet18 distilgpt2
    python tests/bench/models.py FOLDER

tensord's time is a whole gRPC call from stock grpcio: from arrays to arrays, over loopback. Both
have the same threads and take turns, and a ratio is the median of those of the rounds.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.models import ModelClient, serve_models

# A batch of images, or a batch and its tokens.
SIZES = {
    "minilm": [(8, 128), (1, 32)],
    "resnet18": [(1,), (8,)],
    "distilgpt2": [(1, 32), (1, 128)],
}
TARGETS = {("minilm", (8, 128)): 0.9}


def make_inputs(
    session: onnxruntime.InferenceSession, size: tuple[int, ...]
) -> dict[str, np.ndarray]:
    random = np.random.default_rng(1)

    def make(name: str, shape: list[int]) -> np.ndarray:
        if len(size) == 1:
            return random.standard_normal((*size, *shape[1:]), np.float32)
        if name == "input_ids":
            return random.integers(1000, 20_000, size)
        return np.full(size, name == "attention_mask", np.int64)

    return {port.name: make(port.name, port.shape) for port in session.get_inputs()}


def time_ms(work: Callable[[], object], seconds: float) -> float:
    time.sleep(0.2)  # Lets ONNX Runtime's threads stop spinning.
    work()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def print_rows(client: ModelClient, name: str, options: argparse.Namespace) -> None:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    path = options.folder / name / "1" / "model.onnx"
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    for size in SIZES[name]:
        inputs = make_inputs(session, size)
        works = partial(client.infer, name, inputs), partial(session.run, None, inputs)
        (got,), (want,) = works[0]().values(), works[1]()
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-3)

        rounds = [[time_ms(work, options.seconds) for work in works] for _ in range(options.rounds)]
        ratios = sorted(peer / ours for ours, peer in rounds)
        ratio, target = statistics.median(ratios), TARGETS.get((name, size))
        cells = [name, " x ".join(map(str, size))]
        cells += [f"{statistics.median(each):.2f}" for each in zip(*rounds, strict=True)]
        cells += [f"{ratio:.2f}x", f"{ratios[0]:.2f} to {ratios[-1]:.2f}"]
        cells += [f"{target}x, {'met' if ratio >= target else '**missed**'}" if target else ""]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="for each side and round")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    print(f"{options.threads} threads, ONNX Runtime {onnxruntime.__version__}\n")
    print("| Model | Size | tensord, served (ms) | ONNX Runtime | Ratio | Rounds | Target |")
    print("|---|---|---:|---:|---:|---:|---|")
    with (
        serve_models(options.folder, "--threads", options.threads) as daemon,
        ModelClient(daemon.address) as client,
    ):
        for name in options.models:
            client.load(name)
            print_rows(client, name, options)


if __name__ == "__main__":
    main()
