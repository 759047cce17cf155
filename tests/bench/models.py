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
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from measure import print_head, print_row, record_point, record_target, time_ms

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.models import ModelClient, serve_models

# A batch of images, or a batch and its tokens.
SIZES = {
    "minilm": [(8, 128), (1, 32)],
    "resnet18": [(1,), (8,)],
    "distilgpt2": [(1, 32), (1, 128)],
}
TARGETED = ("minilm", "resnet18")  # These should be at least level.
PAUSE = 0.2  # For ONNX Runtime's threads to stop spinning.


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


def race(client: ModelClient, name: str, options: argparse.Namespace) -> Iterator[float]:
    """Prints a row for each size, and gives its ratio."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    path = options.folder / name / "1" / "model.onnx"
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    for size in SIZES[name]:
        inputs = make_inputs(session, size)
        works = partial(client.infer, name, inputs), partial(session.run, None, inputs)
        (got,), (want,) = works[0]().values(), works[1]()
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-3)

        rounds = [
            [time_ms(work, options.seconds, PAUSE) for work in works] for _ in range(options.rounds)
        ]
        ratios = sorted(peer / ours for ours, peer in rounds)
        ratio = statistics.median(ratios)
        cells = [name, " x ".join(map(str, size))]
        cells += [f"{statistics.median(each):.2f}" for each in zip(*rounds, strict=True)]
        cells += [f"{ratio:.2f}x", f"{ratios[0]:.2f} to {ratios[-1]:.2f}"]
        print_row(cells)
        record_point("models", f"{name}, {cells[1]}", "ONNX Runtime in process", ratio)
        yield ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="for each side and round")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    print(f"{options.threads} threads, ONNX Runtime {onnxruntime.__version__}\n")
    print_head("Model", "Size", "tensord, served (ms)", "ONNX Runtime", "Ratio", "Rounds", texts=2)
    ratios = {}
    with (
        serve_models(options.folder, "--threads", options.threads) as daemon,
        ModelClient(daemon.address) as client,
    ):
        for name in options.models:
            client.load(name)
            ratios[name] = sorted(race(client, name, options))
    if judged := {name: ratios[name] for name in TARGETED if name in ratios}:
        text = ", ".join(f"{name} {r[0]:.2f}x to {r[-1]:.2f}x" for name, r in judged.items())
        record_target("cpu models", text, all(r[0] >= 1 for r in judged.values()))


if __name__ == "__main__":
    main()
