"""The accuracy benchmark's results as Markdown tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import pages
from .recipes import ABLATIONS, FEW_LABELS, METHODS, RECIPES
from .trial import Trial

Runs = dict[str, list[dict[str, Any]]]
"""One task's results by recipe, in the order of the seeds. Each has its `warm_up`'s result."""


def _scores(runs: Sequence[Mapping[str, Any]], key: str) -> np.ndarray:
    return np.array([run.get(key) for run in runs], float)


def _spread(values: np.ndarray, sign: str = "") -> str:
    deviation = f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else ""
    return f"{values.mean():{sign}.1f}{deviation}"


def _comparison(runs: Runs, names: Sequence[str], against: str, keys: Mapping[str, str]) -> str:
    """Each recipe's scores, and their seed-by-seed difference from those of `against`."""
    header, rows = ["", *keys.values()], []
    if against in runs:
        header += [f"{title} over {RECIPES[against].title.strip('*')}" for title in keys.values()]
    for name in (name for name in names if name in runs):
        row = [RECIPES[name].title, *(_spread(_scores(runs[name], key)) for key in keys)]
        for key in keys if against in runs else ():
            gain = _scores(runs[name], key) - _scores(runs[against], key)
            row.append("" if name == against else _spread(gain, "+"))
        seconds = _scores(runs[name], "seconds")
        rows.append([*row, f"{np.nanmean(seconds):.0f}" if np.isfinite(seconds).any() else ""])
    return pages.table([*header, "rounds, s"], rows)


def _warm_ups(runs: Runs, keys: Mapping[str, str]) -> str:
    shared = {results[0]["warm_up"]["key"]: name for name, results in reversed(runs.items())}
    lines = []
    for name in reversed(shared.values()):
        warm_ups = [run["warm_up"] for run in runs[name]]
        scores = ", ".join(f"{title} {_spread(_scores(warm_ups, k))}" for k, title in keys.items())
        seconds = np.nanmean(_scores(warm_ups, "seconds"))
        lines.append(
            f"- The warm-up of {RECIPES[name].title.strip('*')}: {scores}, {seconds:.0f} s."
        )
    used = sorted({f"{r['hardware']}, {r['jobs']} at a time" for rs in runs.values() for r in rs})
    return "\n".join([*lines, f"- Run on: {'; '.join(used)}."])


def _label_quality(runs: Runs) -> str:
    names = [n for n in ("rule_fixed", "rule_global", "iast", "idpl", "plus") if n in runs]
    means = [
        [np.mean([run[key] for run in runs[name]], 0) for key in ("precision", "recall")]
        for name in names
    ]
    rows = [
        [name, *(f"{precision[c]:.0f} / {recall[c]:.0f}" for precision, recall in means)]
        for c, name in enumerate(runs[names[0]][0]["IoU"])
    ]
    return pages.table(["", *(RECIPES[name].title for name in names)], rows)


def _tables(task: str, runs: Runs) -> Iterator[tuple[str, str]]:
    keys = (
        {"mIoU_hard": "vessel IoU"} if task == "retina" else {"mIoU": "mIoU", "mIoU_hard": "hard"}
    )
    yield task, f"{_comparison(runs, [*METHODS], 'source_only', keys)}\n\n{_warm_ups(runs, keys)}"
    if runs.keys() & ABLATIONS.keys():
        yield f"{task} ablations", _comparison(runs, ["idpl", *ABLATIONS], "idpl", keys)
    if "idpl" in runs:
        yield f"{task} labels", _label_quality(runs)
    if runs.keys() & FEW_LABELS.keys():
        yield f"{task} few labels", _comparison(runs, ["plus", *FEW_LABELS], "plus", keys)


def show(trials: Sequence[Trial], done: Mapping[str, dict[str, Any]], *, publish: bool) -> None:
    by_task: dict[str, Runs] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        by_task[trial.task][trial.name].append(
            done[trial.key] | {"warm_up": done[trial.warm_up_key]}
        )
    for task, runs in by_task.items():
        for name, text in _tables(task, dict(runs)):
            print(f"\n{name}\n\n{text}")
            if publish:
                pages.publish("results.md", name, text)
