"""Clusters a million points by Lloyd's algorithm, on the daemon or in NumPy.

python kmeans.py [--numpy] [--count N]
"""

import argparse
import time
from typing import Any

import numpy as np
import tensord.array_api

WIDTH, CLUSTERS = 64, 32


def kmeans(points: Any, centres: Any, most_steps: int = 20) -> tuple[Any, Any, int]:
    """The centres, each point's cluster, and the steps taken. A step is one round trip."""
    xp = points.__array_namespace__()
    numbers = xp.arange(centres.shape[0], device=points.device)
    steps, is_moving = 0, True
    while is_moving and steps < most_steps:
        # A point's own squared length is the same for every centre, so it is left out.
        labels = xp.argmin(points @ (-2 * centres.T) + xp.sum(centres**2, axis=1), axis=1)
        members = xp.astype(numbers[:, None] == labels, points.dtype)
        counts = xp.sum(members, axis=1, keepdims=True)
        means = xp.where(counts > 0, members @ points / xp.maximum(counts, 1), centres)
        is_moving = bool(xp.max(xp.abs(means - centres)) > 1e-4)  # Only this line computes.
        centres, steps = means, steps + 1
    return centres, labels, steps


def blobs(count: int) -> np.ndarray:
    """Points around some random centres."""
    random = np.random.default_rng(0)
    points = random.standard_normal((count, WIDTH), np.float32)
    points += random.standard_normal((CLUSTERS, WIDTH), np.float32)[
        np.arange(count) // 2 % CLUSTERS
    ]
    return points


def main() -> None:
    """Prints the time of a step, and the size of each cluster."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numpy", action="store_true", help="compute here, with no daemon")
    parser.add_argument("--count", type=int, default=1_000_000, help="the number of points")
    options = parser.parse_args()
    xp: Any = np if options.numpy else tensord.array_api

    points = xp.asarray(blobs(options.count))
    start = time.perf_counter()
    _, labels, steps = kmeans(points, points[:CLUSTERS])
    print(f"{steps} steps of {(time.perf_counter() - start) / steps * 1e3:.0f} ms")
    print("sizes:", *np.bincount(np.asarray(labels), minlength=CLUSTERS))


if __name__ == "__main__":
    main()
