"""The accuracy benchmark's results as Markdown tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import pages
from .recipes import ABLATIONS, FEW_LABELS, METHODS, RECIPES
from .trial import Trial

BySeed = dict[int, dict[str, Any]]
Runs = dict[str, BySeed]
"""One task's results by recipe. Each has its `warm_up`'s result."""


def _spread(values: Sequence[float], sign: str = "") -> str:
    deviation = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
    return f"{np.mean(values):{sign}.1f}{deviation}" if values else ""


def _row(title: str, runs: BySeed, against: BySeed, keys: Mapping[str, str]) -> list[object]:
    """The scores, and their seed-by-seed differences from those of `against`."""
    shared = [] if runs is against else [seed for seed in runs if seed in against]
    seconds = [run["seconds"] for run in runs.values() if run["seconds"]]
    return [
        title,
        *(_spread([run[key] for run in runs.values()]) for key in keys),
        *(_spread([runs[s][key] - against[s][key] for s in shared], "+") for key in keys),
        f"{np.mean(seconds):.0f} s" if seconds else "",
        len(runs),
    ]


def _comparison(runs: Runs, names: Sequence[str], keys: Mapping[str, str]) -> str:
    """The first of `names` is what the others are compared with."""
    against, rows, shown = runs.get(names[0], {}), [], set[str]()
    for name in (name for name in names if name in runs):
        warm_ups = {seed: run["warm_up"] for seed, run in runs[name].items()}
        if names[0] == "source_only" and not shown & (own := {w["key"] for w in warm_ups.values()}):
            rows.append(_row("its own warm-up" if shown else "warm-up", warm_ups, against, keys))
            shown |= own
        rows.append(_row(RECIPES[name].title, runs[name], against, keys))
    gains = [f"{title} gain" for title in keys.values()]
    return pages.table(["", *keys.values(), *gains, "time", "seeds"], rows)


def _label_quality(runs: Runs) -> str:
    names = [n for n in ("fixed", "cbst", "iast", "idpl", "plus") if n in runs]
    means = [
        [np.mean([run[key] for run in runs[name].values()], 0) for key in ("precision", "recall")]
        for name in names
    ]
    rows = [
        [name, *(f"{precision[c]:.0f} / {recall[c]:.0f}" for precision, recall in means)]
        for c, name in enumerate(next(iter(runs["idpl"].values()))["IoU"])
    ]
    return pages.table(["", *(RECIPES[name].title for name in names)], rows)


def _time_to_accuracy(runs: Runs) -> str:
    """Our short recipe against each rival's full one, over the seeds that both have."""
    rows = []
    for name in (name for name in ("iast", "dacs") if name in runs):
        pairs = [(runs["quick"][s], run) for s, run in runs[name].items() if s in runs["quick"]]
        timed = [[run["seconds"] for run in (*pair, pair[0]["warm_up"])] for pair in pairs]
        if timed := [times for times in timed if all(times)]:  # a resumed run has no time
            ours, theirs, warm_up = np.mean(timed, 0)
            gains = _spread([quick["mIoU"] - rival["mIoU"] for quick, rival in pairs], "+")
            ratios = (f"{(ours + start) / (theirs + start):.2f}×" for start in (0, warm_up))
            rows.append([RECIPES[name].title, gains, *ratios, len(pairs)])
    return pages.table(["against", "mIoU gain", "time", "time with the warm-up", "seeds"], rows)


def _tables(task: str, runs: Runs) -> Iterator[tuple[str, str]]:
    keys = {"mIoU_hard": "vessel"} if task == "retina" else {"mIoU": "mIoU", "mIoU_hard": "hard"}
    results = [run for by_seed in runs.values() for run in by_seed.values()]
    used = "; ".join(sorted({f"{run['hardware']}, {run['jobs']} at a time" for run in results}))
    yield task, f"{_comparison(runs, [*METHODS], keys)}\n\nRun on {used}."
    if "idpl" in runs:
        yield f"{task} labels", _label_quality(runs)
    if task == "camvid" and "quick" in runs:
        yield f"{task} time to accuracy", _time_to_accuracy(runs)
    for title, recipes in (("ablations", ABLATIONS), ("few labels", FEW_LABELS)):
        if runs.keys() & recipes.keys():
            yield f"{task} {title}", _comparison(runs, ["idpl", *recipes], keys)


def show(trials: Sequence[Trial], done: Mapping[str, dict[str, Any]], *, publish: bool) -> None:
    """Tabulate those of the trials that are done."""
    by_task: dict[str, Runs] = defaultdict(lambda: defaultdict(dict))
    for trial in (trial for trial in trials if trial.key in done):
        result = done[trial.key] | {"warm_up": done[trial.warm_up_key]}
        by_task[trial.task][trial.name][trial.seed] = result
    for task, runs in by_task.items():
        for name, text in _tables(task, dict(runs)):
            print(f"\n{name}\n\n{text}")
            if publish:
                pages.publish("results.md", name, text)
