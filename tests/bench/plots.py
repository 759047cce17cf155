"""Draws the points that a benchmark recorded: tensord's speed over its peers', on a log scale."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

LEGENDS = {"kernels": "Elements", "transport": "Peer", "models": "Peer"}
AXES = {"kernels": "tensord's speed over the faster of NumPy and PyTorch; a dot is a row"}


def draw(points: list[dict], path: Path) -> None:
    plot = points[0]["plot"]
    rows, names = (list(dict.fromkeys(each[key] for each in points)) for key in ("row", "series"))
    figure = Figure(figsize=(8, 1.3 + 0.42 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, name in enumerate(names):
        own = [point for point in points if point["series"] == name]
        shift = 0.7 * ((place + 0.5) / len(names) - 0.5)
        heights = [rows.index(point["row"]) + shift for point in own]
        size = 3.5 if len(points) > 50 else 7
        axes.plot([p["ratio"] for p in own], heights, "o", markersize=size, alpha=0.8, label=name)
    low, high = (pick(1, *(point["ratio"] for point in points)) for pick in (min, max))
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(low / 1.2, 0.48), max(high * 1.2, 2.1))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel(AXES.get(plot, "tensord's speed over the peer's"))
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(rows)), rows)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    for row in range(0, len(rows), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
    figure.legend(title=LEGENDS[plot], loc="outside upper center", ncols=len(names), frameon=False)
    path.parent.mkdir(exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tensord"}):
        figure.savefig(
            path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else {}
        )
