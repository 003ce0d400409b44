"""One recipe on one task with one seed: its warm-up, its rounds and its scores."""

from __future__ import annotations

import contextlib
import copy
import hashlib
import json
import os
import random
import shutil
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmseg.registry import DATASETS, MODELS

from idpl_mmseg.core import IGNORE
from idpl_mmseg.datasets.folder import image_name
from idpl_mmseg.datasets.transforms import resize_labels
from idpl_mmseg.engine import AdaptationRunner
from idpl_mmseg.engine.config import with_roots
from idpl_mmseg.evaluation.metric import as_stage
from idpl_mmseg.store import RoundStore, WorkDir

from .machine import hardware
from .recipes import TASKS, Recipe


def _digest(machine: str, *parts: object) -> str:
    # Other hardware gives another warm-up, and differences are taken from one and the same.
    text = json.dumps([machine, *parts], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _warms_up(term: Mapping[str, Any]) -> bool:
    return {*term.get("phases", MODELS.get(term["type"]).default_phases)} != {"round"}


def _warm_up_only(config: Config) -> Config:
    """Drop all that only the rounds read, so that recipes with one warm-up get one config."""
    config = copy.deepcopy(config)
    terms = {name: term for name, term in config.model.uda.items() if term and _warms_up(term)}
    config.model.uda = terms
    for term in terms.values():
        if _warms_up({"type": term.type}):  # it applies without being told to
            term.pop("phases", None)
    config.custom_hooks = []
    config.train_cfg.update(rounds=0, round_iters=0, round_rates=0)
    pair, keys = config.train_dataloader.dataset, config.optim_wrapper.paramwise_cfg.custom_keys
    for owner, key in [
        *((config.model, key) for key in ("restyle", "round_jitter", "teacher_decay")),
        (config.train_cfg, "one_cycle"),
        *((pair, key) for key in ("supervised", "rare_classes")),
        (pair.target.data_prefix, "seg_map_path"),
        *((keys, key) for key in keys if key.startswith("uda.") and key.split(".")[1] not in terms),
    ]:
        owner.pop(key, None)
    return config


def _label_quality(store: RoundStore, dataset: Any) -> dict[str, list[float]]:
    """The precision and recall of each class's pseudo labels, in percent."""
    count, confusion = len(dataset.metainfo["classes"]), np.zeros(256 * 256, np.int64)
    for info in map(dataset.get_data_info, range(len(dataset))):
        truth = dataset.read_labels(info["seg_map_path"])
        labels = resize_labels(
            store.read_labels(image_name(dataset, info["img_path"])), truth.shape
        )
        confusion += np.bincount((truth.astype(int) * 256 + labels).ravel(), minlength=256 * 256)
    known = confusion.reshape(256, 256)[:IGNORE]
    totals = {"precision": known.sum(0)[:count], "recall": known.sum(1)[:count]}
    return {
        name: (100 * known.diagonal()[:count] / total.clip(min=1)).round(1).tolist()
        for name, total in totals.items()
    }


@dataclass
class Trial:
    """If `tunes`, it is scored on the adaptation images' labels and never sees the test set."""

    task: str
    name: str
    recipe: Recipe
    seed: int
    folder: Path
    tunes: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def config(self) -> Config:
        task = TASKS[self.task]
        config = task.config(self.recipe, {"randomness.seed": self.seed, **self.options})
        config.val_dataloader = config.val_cfg = config.val_evaluator = None
        config.default_hooks.report = None
        config.work_dir = ""
        if self.tunes:
            config.test_dataloader.dataset = task.adaptation_set(config)
            config.test_dataloader.dataset.pipeline = config.test_pipeline
        return config

    def key_on(self, machine: str) -> str:
        """Changes with any setting, so that a stored result is never taken for a newer one."""
        return _digest(machine, self.config.to_dict(), self.recipe.labelled, self.recipe.chooser)

    def warm_up_key_on(self, machine: str) -> str:
        return _digest(machine, _warm_up_only(self.config).to_dict())

    @cached_property
    def key(self) -> str:
        return self.key_on(hardware())

    @cached_property
    def warm_up_key(self) -> str:
        return self.warm_up_key_on(hardware())

    def warm_up(self) -> dict[str, Any]:
        return self._train(_warm_up_only(self.config), self.warm_up_key)

    def adapt(self, ranking: Sequence[str] = ()) -> dict[str, Any]:
        """Run the rounds. `ranking` lists the target images whose labels help most."""
        config, work_dir = copy.deepcopy(self.config), WorkDir(self.folder / self.key)
        config.load_from = str(self.folder / self.warm_up_key / "warmup.pth")
        config.train_cfg.warmup_iters = 0
        scored = DATASETS.build(with_roots(TASKS[self.task].adaptation_set(config), config))
        if self.recipe.labelled:
            self._reveal_labels(config, scored, ranking)
        result = self._train(config, self.key)
        if (store := work_dir.round(config.train_cfg.rounds)).is_complete:
            result |= _label_quality(store, scored)
            result["label_next"] = [pick[0] for pick in store.read_meta()["label_next"][:10]]
        shutil.rmtree(work_dir.folder)
        return result

    def _reveal_labels(self, config: Config, scored: Any, ranking: Sequence[str]) -> None:
        records = map(scored.get_data_info, range(len(scored)))
        masks = {
            image_name(scored, info["img_path"]): Path(info["seg_map_path"]) for info in records
        }
        ranking = ranking or random.Random(self.seed).sample(sorted(masks), len(masks))
        folder = (self.folder / self.key / "masks").absolute()
        folder.mkdir(parents=True, exist_ok=True)
        for name in ranking[: self.recipe.labelled]:
            shutil.copy(masks[name], folder)
        pair = config.train_dataloader.dataset
        pair.supervised = pair.target.partly_labelled = True
        pair.target.data_prefix.seg_map_path = str(folder)

    def _train(self, config: Config, key: str) -> dict[str, Any]:
        config.work_dir, config.resume = str(self.folder / key), True
        if os.environ.get("OMP_NUM_THREADS") == "1":  # other trials have the other cores
            config.train_dataloader.num_workers = config.test_dataloader.num_workers = 0
        Path(config.work_dir).mkdir(parents=True, exist_ok=True)
        is_fresh = not WorkDir(config.work_dir).is_used
        with (
            Path(config.work_dir, "console.txt").open("a", encoding="utf-8") as console,
            contextlib.redirect_stdout(console),
            contextlib.redirect_stderr(console),
            warnings.catch_warnings(action="ignore"),
        ):
            runner = AdaptationRunner.from_cfg(config)
            began = time.perf_counter()
            runner.train()
            seconds = round(time.perf_counter() - began, 1) if is_fresh else None
            scores = as_stage(runner.test())
        return {"key": key, **scores, "seconds": seconds, "hardware": hardware()}
