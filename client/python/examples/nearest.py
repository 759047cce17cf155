"""Finds the nearest of a million vectors to each query, on the daemon or in NumPy.

python nearest.py [--numpy] [--count N]
"""

import argparse
import time
from typing import Any

import numpy as np
import tensord.array_api

WIDTH, QUERIES = 128, 20


class Index:
    """Exact search by Euclidean distance. The vectors stay where they are."""

    def __init__(self, vectors: Any) -> None:
        self._xp = xp = vectors.__array_namespace__()
        self._vectors = vectors
        self._squares = xp.vecdot(vectors, vectors)
        self._rows = xp.arange(vectors.shape[0], device=vectors.device)

    def nearest(self, query: np.ndarray, count: int = 5) -> np.ndarray:
        """The rows that are nearest, in order. It takes one round trip."""
        xp = self._xp
        # The query's own squared length is the same for every row, so it is left out.
        scores = self._squares - 2 * (self._vectors @ xp.asarray(query, device=self._rows.device))
        found = []
        for _ in range(count):  # For a few, this is far less work than a sort.
            found.append(xp.argmin(scores))
            scores = xp.where(self._rows == found[-1], xp.inf, scores)
        return np.asarray(xp.stack(found))  # Only this line computes.


def main() -> None:
    """Prints the time of a query, and what the last one found."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numpy", action="store_true", help="compute here, with no daemon")
    parser.add_argument("--count", type=int, default=1_000_000, help="the number of vectors")
    options = parser.parse_args()
    xp: Any = np if options.numpy else tensord.array_api

    random = np.random.default_rng(0)
    index = Index(xp.asarray(random.standard_normal((options.count, WIDTH), np.float32)))
    queries = random.standard_normal((QUERIES, WIDTH), np.float32)
    start = time.perf_counter()
    found = [index.nearest(query) for query in queries]
    print(f"{QUERIES} queries of {(time.perf_counter() - start) / QUERIES * 1e3:.0f} ms")
    print("nearest to the last:", *found[-1])


if __name__ == "__main__":
    main()
