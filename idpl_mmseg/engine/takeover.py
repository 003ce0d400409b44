"""The three jobs that `AdaptationLoop` takes over from the Runner."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from mmengine.runner import Runner
from mmseg.registry import DATASETS

from ..datasets import DomainPair, FolderDataset
from ..errors import InputError, check_count, some
from ..parallel import usable_cores
from .config import with_roots
from .optimizer import AdaptationOptimWrapper

if TYPE_CHECKING:
    from .loop import AdaptationLoop


def optimizer(runner: Runner) -> bool:
    """Swap in our wrapper, which the Runner builds next. Returns whether `--amp` was given."""
    config = dict(runner.optim_wrapper)
    kind = config.get("type", "OptimWrapper")
    if kind not in {"OptimWrapper", "AmpOptimWrapper"}:
        raise InputError(f"optim_wrapper.type is {kind}. Use OptimWrapper.")
    if config.get("accumulative_counts", 1) != 1:
        raise InputError(
            "optim_wrapper.accumulative_counts would shorten the schedule. Remove it, give the "
            "whole batch as batch_size, and set train_cfg.crops_per_pass to what fits in memory."
        )
    config.pop("loss_scale", None)
    runner.optim_wrapper = config | {"type": AdaptationOptimWrapper.__name__}
    return bool(kind == "AmpOptimWrapper")


def loading(loop: AdaptationLoop) -> None:
    """The Runner would resume from `load_from`, and fetch pretrained weights to overwrite."""
    runner, work_dir = loop.runner, loop.work_dir
    runner._has_loaded = True
    if runner._load_from or work_dir.checkpoints.latest():
        loop.model.pretrained = None


def _spare_cores() -> int:
    return max(0, min(14, usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")) - 1))


def data(runner: Runner, dataloader: dict[str, Any]) -> tuple[DomainPair, int, int]:
    """The datasets, the batch size and the number of workers. The loop draws its own batches."""
    config = with_roots(dataloader, runner.cfg)
    pair = DATASETS.build(config.pop("dataset"))
    batch_size, num_workers = config.pop("batch_size", None), config.pop("num_workers", None)
    if num_workers is None:
        num_workers = _spare_cores() if torch.cuda.is_available() else 0
    config.pop("persistent_workers", None)  # workers live for one phase, whatever it says
    if not isinstance(pair, DomainPair) or config:
        raise InputError(
            "train_dataloader takes batch_size, num_workers and a DomainPair as its dataset"
            + (f". Remove {some(config)}." if config else ".")
        )
    check_count("train_dataloader.batch_size", batch_size, 1)
    check_count("train_dataloader.num_workers", num_workers)
    for dataset in pair.domains.values():
        if isinstance(dataset, FolderDataset):
            dataset.keep_decoded()
    runner.visualizer.dataset_meta = pair.metainfo
    return pair, batch_size, num_workers


@dataclass
class Steps:
    """What MMEngine's hooks ask of a training dataloader: its dataset and its length."""

    dataset: DomainPair
    length: int

    def __len__(self) -> int:
        return self.length
