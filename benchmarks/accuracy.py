"""Run recipes × seeds × tasks, and write the accuracy tables in docs/results.md.

Each result is stored as it arrives, so running the command again does only what is missing.
The tables hold the stored results whose config is still the same, from any hardware.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from itertools import product
from pathlib import Path
from typing import Any

from mmengine.config import DictAction

from idpl_mmseg.parallel import usable_cores

from . import accuracy_tables
from .pages import RESULTS
from .recipes import METHODS, RECIPES, TASKS
from .trial import Trial

Result = dict[str, Any]


def read_results(path: Path) -> dict[str, Result]:
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return {result["key"]: result for result in map(json.loads, lines)}


def _next_step(trial: Trial, trials: Sequence[Trial], done: dict[str, Result]) -> tuple[Any, ...]:
    """The key and the call of what a trial needs next, or nothing while it has to wait."""
    if (
        trial.warm_up_key not in done
        or not (trial.folder / trial.warm_up_key / "warmup.pth").exists()
    ):
        return trial.warm_up_key, trial.warm_up
    if trial.recipe.chooser is None:
        return trial.key, trial.adapt
    wanted = (trial.task, trial.recipe.chooser, trial.seed)
    chooser = next(other for other in trials if (other.task, other.name, other.seed) == wanted)
    return (trial.key, trial.adapt, done[chooser.key]["label_next"]) if chooser.key in done else ()


def run(trials: Sequence[Trial], results: Path, jobs: int) -> dict[str, Result]:
    """Run the trials that `results` lacks, `jobs` at a time, and return all results by key."""
    done = read_results(results)
    running: dict[Future[Result], tuple[str, Trial]] = {}
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // jobs)))
    results.parent.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        while missing := [trial for trial in trials if trial.key not in done]:
            for trial in missing:
                key, *call = _next_step(trial, trials, done) or [""]
                if call and len(running) < jobs and key not in dict(running.values()):
                    running[pool.submit(*call)] = key, trial
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key, trial = running.pop(future)
                name = trial.name if key == trial.key else "warm-up"
                done[key] = {"task": trial.task, "recipe": name, "seed": trial.seed, "jobs": jobs}
                done[key] |= future.result()
                with results.open("a", encoding="utf-8") as file:
                    print(json.dumps(done[key]), file=file)
                print(
                    f"{trial.task} {name}, seed {trial.seed}: {done[key]['mIoU']:.1f}", flush=True
                )
    return done


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=["camvid", "retina"])
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=[], help="(all)")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=1, help="how many runs go at once")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/benchmark"))
    parser.add_argument("--results", type=Path, default=RESULTS / "accuracy.jsonl")
    parser.add_argument("--tune", action="store_true", help="score on the adaptation images")
    parser.add_argument("--cfg-options", nargs="+", action=DictAction, default={})
    return parser.parse_args()


def main() -> None:
    given = _arguments()
    is_final = not (given.tune or given.cfg_options)
    results = given.results if is_final else given.work_dir / "tuning.jsonl"
    seeds = {*given.seeds, *(result["seed"] for result in read_results(results).values())}
    known = [
        Trial(task, name, recipe, seed, given.work_dir, given.tune, given.cfg_options)
        for task, seed, (name, recipe) in product(given.tasks, sorted(seeds), RECIPES.items())
        if TASKS[task].has(recipe) and (task == "camvid" or name in {*METHODS, *given.recipes})
    ]
    names = {*(given.recipes or RECIPES), *(RECIPES[name].chooser for name in given.recipes)}
    wanted = [trial for trial in known if trial.name in names and trial.seed in given.seeds]
    accuracy_tables.show(known, run(wanted, results, given.jobs), publish=is_final)


if __name__ == "__main__":
    main()
