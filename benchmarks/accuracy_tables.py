"""The accuracy benchmark's results as Markdown tables."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from . import pages
from .recipes import ABLATIONS, CONTROLS, FEW_LABELS, METHODS, RECIPES
from .trial import Trial

Run = dict[str, Any]
"""A result, with its `warm_up`'s result and a name for that warm-up's config, `start`."""
BySeed = dict[int, list[Run]]
"""A seed has one run on each hardware that ran it. The first is the one shown."""
Runs = dict[str, BySeed]


def _shown(runs: BySeed) -> list[Run]:
    return [run for run, *_ in runs.values()]


def _pairs(runs: BySeed, against: BySeed) -> list[tuple[Run, Run]]:
    """Runs are compared on one seed and one hardware, so that they share a warm-up."""
    return [
        (run, other)
        for seed, (run, *_) in runs.items()
        for other in against.get(seed, ())
        if other["hardware"] == run["hardware"] and other is not run
    ]


def _spread(values: Sequence[float], sign: str = "") -> str:
    deviation = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
    return f"{np.mean(values):{sign}.1f}{deviation}" if values else ""


def _row(title: str, runs: BySeed, against: BySeed, keys: Mapping[str, str]) -> list[object]:
    """The scores, and their seed-by-seed differences from those of `against`."""
    seconds = [run["seconds"] for run in _shown(runs) if run["seconds"]]
    return [
        title,
        *(_spread([run[key] for run in _shown(runs)]) for key in keys),
        *(_spread([a[key] - b[key] for a, b in _pairs(runs, against)], "+") for key in keys),
        f"{np.mean(seconds):.0f} s" if seconds else "",
        len(runs),
    ]


def _comparison(runs: Runs, names: Sequence[str], keys: Mapping[str, str]) -> str:
    """The first of `names` is what the others are compared with."""
    against, rows, shown = runs.get(names[0], {}), [], set[str]()
    for name in (name for name in names if name in runs):
        warm_ups = {seed: [run["warm_up"]] for seed, (run, *_) in runs[name].items()}
        own = {run["start"] for run in _shown(runs[name])}
        if names[0] == "source_only" and not shown & own:
            rows.append(_row("its own warm-up" if shown else "warm-up", warm_ups, against, keys))
            shown |= own
        rows.append(_row(RECIPES[name].title, runs[name], against, keys))
    gains = [f"{title} gain" for title in keys.values()]
    return pages.table(["", *keys.values(), *gains, "time", "seeds"], rows)


def _label_quality(runs: Runs) -> str:
    names = [n for n in ("fixed", "cbst", "iast", "idpl", "plus", "guided") if n in runs]
    means = [
        [np.mean([run[key] for run in _shown(runs[name])], 0) for key in ("precision", "recall")]
        for name in names
    ]
    rows = [
        [name, *(f"{precision[c]:.0f} / {recall[c]:.0f}" for precision, recall in means)]
        for c, name in enumerate(_shown(runs["idpl"])[0]["IoU"])
    ]
    return pages.table(["", *(RECIPES[name].title for name in names)], rows)


def _time_to_accuracy(runs: Runs) -> str:
    """Our short recipe against each rival's full one, over the seeds that both have."""
    rows = []
    for name in (name for name in ("iast", "dacs") if name in runs):
        pairs = _pairs(runs["quick"], runs[name])
        timed = [[run["seconds"] for run in (*pair, pair[0]["warm_up"])] for pair in pairs]
        if timed := [times for times in timed if all(times)]:  # a resumed run has no time
            ours, theirs, warm_up = np.mean(timed, 0)
            gains = _spread([quick["mIoU"] - rival["mIoU"] for quick, rival in pairs], "+")
            ratios = (f"{(ours + start) / (theirs + start):.2f}×" for start in (0, warm_up))
            rows.append([RECIPES[name].title, gains, *ratios, len(pairs)])
    return pages.table(["against", "mIoU gain", "time", "time with the warm-up", "seeds"], rows)


def _hardware(runs: Runs) -> str:
    """The main hardware, and which rows have runs from any other."""
    titles = defaultdict[str, list[str]](list)
    for name, by_seed in runs.items():
        for run in _shown(by_seed):
            used = f"{run['hardware']}, {run['jobs']} at a time"
            titles[used].append(RECIPES[name].title.replace("*", ""))
    main, *others = sorted(titles, key=lambda used: -len(titles[used]))
    counts = {used: (f"{t} ({n})" for t, n in Counter(titles[used]).items()) for used in others}
    notes = (f" Seeds run on {used}: {'; '.join(counts[used])}." for used in others)
    return f"Run on {main}.{''.join(notes)}"


def _tables(task: str, runs: Runs) -> Iterator[tuple[str, str]]:
    keys = {"mIoU_hard": "vessel"} if task == "retina" else {"mIoU": "mIoU", "mIoU_hard": "hard"}
    yield task, f"{_comparison(runs, [*METHODS], keys)}\n\n{_hardware(runs)}"
    if "idpl" in runs:
        yield f"{task} labels", _label_quality(runs)
    if task == "camvid" and "quick" in runs:
        yield f"{task} time to accuracy", _time_to_accuracy(runs)
    for title, reference, recipes in (
        ("ablations", "plain", ABLATIONS),
        ("controls", "idpl", CONTROLS),
        ("few labels", "plain", FEW_LABELS),
    ):
        if runs.keys() & recipes.keys():
            yield f"{task} {title}", _comparison(runs, [reference, *recipes], keys)


def show(trials: Sequence[Trial], done: Mapping[str, dict[str, Any]], *, publish: bool) -> None:
    """Tabulate the trials that are done. Other hardware fills the gaps of the most used."""
    by_task: dict[str, Runs] = defaultdict(lambda: defaultdict(dict))
    machines = Counter(result["hardware"] for result in done.values()).most_common()
    for trial, (machine, _) in product(trials, machines):
        if result := done.get(trial.key_on(machine)):
            start = {"warm_up": done[trial.warm_up_key_on(machine)], "start": trial.warm_up_key}
            by_task[trial.task][trial.name].setdefault(trial.seed, []).append(result | start)
    for task, runs in by_task.items():
        for name, text in _tables(task, dict(runs)):
            print(f"\n{name}\n\n{text}")
            if publish:
                pages.publish("results.md", name, text)
