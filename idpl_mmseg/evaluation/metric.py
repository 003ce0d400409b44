"""IoU per class, and over named groups of classes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmseg.evaluation import IoUMetric
from mmseg.registry import METRICS
from torch import Tensor

from ..errors import InputError, some
from ..store.predictions import check_replaceable, write_prediction

CLASS_PREFIX = "IoU."


@METRICS.register_module()
class ClassIoUMetric(IoUMetric):
    """`IoUMetric`, plus `IoU.<class>`, and `mIoU_hard` if the dataset names `hard_classes`.

    Args:
        without: for each further mean, the classes that it leaves out. Giving `mIoU` here
            leaves them out of the headline figure, and of `mIoU_hard`.
    """

    def __init__(self, without: Mapping[str, Sequence[str]] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.without = without or {}

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            predicted = sample["pred_sem_seg"]["data"][0]
            if not self.format_only:
                self.results.append(self._areas(predicted, sample["gt_sem_seg"]["data"][0]))
            if self.output_dir:
                # By relative path: files in different folders may share a stem.
                name = sample.get("name") or Path(sample["img_path"]).stem
                ids = predicted.byte().cpu().numpy() + bool(sample.get("reduce_zero_label"))
                check_replaceable(path := Path(self.output_dir, f"{name}.png"))
                write_prediction(path, ids)

    def _areas(self, predicted: Tensor, truth: Tensor) -> tuple[Tensor, ...]:
        """Intersection, union, predicted and true area per class. Exact, unlike MMSeg's floats."""
        count = len(self.dataset_meta["classes"])
        confusion = torch.zeros(256 * count, dtype=torch.long, device=predicted.device)
        for ours, theirs in zip(predicted.split(512), truth.split(512), strict=True):
            pairs = theirs.to(confusion) * count + ours.long()
            confusion += pairs.flatten().bincount(minlength=len(confusion))
        confusion = confusion.view(256, count)[:count].cpu().double()
        hit, ours, theirs = confusion.diagonal().clone(), confusion.sum(0), confusion.sum(1)
        return hit, ours + theirs - hit, ours, theirs

    def compute_metrics(self, results: list[tuple[Tensor, ...]]) -> dict[str, float]:
        metrics: dict[str, float] = super().compute_metrics(results)
        if self.format_only:
            return metrics
        hit, union, _, _ = (torch.stack(areas).sum(0) for areas in zip(*results, strict=True))
        classes = self.dataset_meta["classes"]
        iou = dict(zip(classes, (100 * hit / union).tolist(), strict=True))
        groups = {name: set(classes) - set(left_out) for name, left_out in self.without.items()}
        hard = self.dataset_meta.get("hard_classes", ())
        if unknown := set(hard).union(*self.without.values()) - set(classes):
            raise InputError(f"No class is named {some(unknown)}. Choose from {some(classes, 20)}.")
        if hard:
            groups["mIoU_hard"] = set(hard) & groups.get("mIoU", set(classes))
        for name, group in groups.items():
            metrics[name] = float(torch.tensor([iou[c] for c in classes if c in group]).nanmean())
        metrics |= {CLASS_PREFIX + name: value for name, value in iou.items()}
        return {name: round(float(value), 2) for name, value in metrics.items()}


def as_stage(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """The scores of one stage of `summary.json`. A class seen nowhere has a null IoU."""
    scores = {name: float(v) if np.isfinite(v) else None for name, v in metrics.items()}
    by_class = {
        name.removeprefix(CLASS_PREFIX): value
        for name, value in scores.items()
        if name.startswith(CLASS_PREFIX)
    }
    means = {name: value for name, value in scores.items() if name.startswith("mIoU")}
    return {"mIoU": None, **means, "IoU": by_class or None}


def score_rows(stages: Sequence[Mapping[str, Any]]) -> list[tuple[str, list[float | None]]]:
    """Each class's and then each mean's name, with its score at every stage."""
    classes = dict.fromkeys(name for stage in stages for name in stage["IoU"] or ())
    means = dict.fromkeys(name for stage in stages for name in stage if name.startswith("mIoU"))
    rows = [(name, [(stage["IoU"] or {}).get(name) for stage in stages]) for name in classes]
    return rows + [(name, [stage.get(name) for stage in stages]) for name in means]


def change(values: Sequence[float | None]) -> float | None:
    first, last = values[0], values[-1]
    return None if first is None or last is None else last - first
