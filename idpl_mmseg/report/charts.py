"""The report's charts, as PNG bytes. Users' names never go into one; the page has the legends."""

from __future__ import annotations

__lazy_modules__ = ["matplotlib.figure"]
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .run import Run

RUN_COLOURS = ("#1f6fb2", "#d9730d", "#2b8a3e", "#b02a6b", "#6741d9", "#5c5f66")


def _chart(x: str, y: str) -> Any:
    figure = Figure(figsize=(4.4, 2.9), dpi=150)
    axes = figure.add_axes((0.15, 0.17, 0.82, 0.79), xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _png(axes: Any) -> bytes:
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="png")
    return buffer.getvalue()


def thresholds(run: Run) -> list[tuple[str, bytes]]:
    """For up to four rounds, each class's threshold as it moves through the images."""
    charts = []
    for stage in run.labelled[-4:]:
        rows, axes = run.store(stage).read_thresholds(most=300), _chart("image", "threshold")
        axes.set(ylim=(rows[:, 1:].min() - 0.05, 1), facecolor="#c9ccd1")
        for colour, values in zip(run.colours, rows.T[1:], strict=True):
            axes.plot(
                rows[:, 0] + 1, values, color=colour, linewidth=1.3, marker="." * (len(rows) < 3)
            )
        axes.xaxis.get_major_locator().set_params(integer=True)
        charts.append((stage["name"], _png(axes)))
    return charts


def coefficients(run: Run) -> bytes:
    """The last split: easy images in blue, hard ones in orange."""
    scores, is_easy = np.array([*[*run.splits.values()][-1].values()]).T
    axes = _chart("confidence coefficient", "images")
    sides = [scores[is_easy == 1], scores[is_easy == 0]]
    axes.hist(
        sides, bins=20, range=(0, 1), stacked=True, color=RUN_COLOURS[:2], label=["easy", "hard"]
    )
    axes.yaxis.get_major_locator().set_params(integer=True)
    axes.legend(frameon=False)
    return _png(axes)


def losses(run: Run) -> list[tuple[str, bytes]]:
    charts = []
    for name in dict.fromkeys(key for point in run.curves for key in point if ".loss" in key):
        axes = _chart("iteration", "loss")
        points = np.array([(p["iteration"], p[name]) for p in run.curves if name in p])
        axes.plot(*points.T, color=RUN_COLOURS[0], marker="." * (len(points) < 20))
        for stage in run.stages[:-1]:
            if stage["iteration"] >= points[0, 0]:
                axes.axvline(stage["iteration"], color="#999", linewidth=0.8, linestyle=":")
        charts.append((name, _png(axes)))
    return charts


def progress(runs: Sequence[Run]) -> bytes:
    axes = _chart("stage (0 is the warm-up)", "mIoU")
    for place, run in enumerate(runs):
        scores = np.array([stage["mIoU"] for stage in run.stages], float)
        axes.plot(scores, "o-", color=RUN_COLOURS[place % len(RUN_COLOURS)])
    axes.xaxis.get_major_locator().set_params(integer=True)
    return _png(axes)
