"""The source and the target of a run."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from mmcv.transforms import LoadAnnotations
from mmengine.dataset import Compose
from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS
from torch import Tensor

from ..errors import InputError, check_number
from ..parallel import in_threads
from .folder import FolderDataset, Sample, image_name
from .labels import class_counts


def evenly_spaced(total: int, most: int) -> list[int]:
    return [int(index) for index in np.linspace(0, total - 1, min(total, most)).round()]


def loads_labels(step: object) -> bool:
    return isinstance(step, LoadAnnotations) or getattr(step, "__name__", "") == "load_labels"


def loaders_of(dataset: BaseSegDataset) -> list[Callable[[Sample], Sample]]:
    """The step of a dataset's pipeline that loads the image, and any that load its mask."""
    first, *others = dataset.pipeline.transforms
    return [first, *filter(loads_labels, others)]


@DATASETS.register_module()
class DomainPair:
    """The source and target datasets of a run. Either may be any `BaseSegDataset`.

    Args:
        supervised: train on the target's own masks where it has them. Without this they are
            never opened.
        rare_classes: the temperature of rare-class sampling in the rounds (DAFormer, Hoyer et
            al., CVPR 2022). A class is drawn by softmax((1 − frequency) / temperature), and then
            a source crop that holds it.
    """

    def __init__(
        self,
        source: Mapping[str, Any] | None = None,
        target: Mapping[str, Any] | None = None,
        supervised: bool = False,
        rare_classes: float | None = None,
    ) -> None:
        if rare_classes is not None:
            check_number("DomainPair's rare_classes", rare_classes, 1e-4)
        self.supervised, self.rare_classes = supervised, rare_classes
        configs = {"source": source, "target": target}
        self.domains: dict[str, BaseSegDataset] = {
            domain: DATASETS.build(dict(config)) for domain, config in configs.items() if config
        }
        if not self.domains:
            raise InputError("DomainPair has neither a source nor a target. Give at least one.")
        self.metainfo: dict[str, Any] = next(iter(self.domains.values())).metainfo
        count = len(self.domains.get("target", ()))
        self.names = [image_name(self.target, self.target_path(index)) for index in range(count)]

    @property
    def target(self) -> BaseSegDataset:
        return self.domains["target"]

    def target_path(self, index: int) -> str:
        return str(self.target.get_data_info(index)["img_path"])

    def target_image(self, index: int) -> Sample:
        """A target image's record, with nothing that leads to its mask."""
        info: Sample = self.target.get_data_info(index)
        info.pop("seg_map_path", None)
        return info

    def has_own_labels(self, index: int) -> bool:
        return self.supervised and "seg_map_path" in self.target.get_data_info(index)

    def target_pipeline(self, steps: Sequence[Any]) -> Callable[[Sample], Sample]:
        """Build `steps` for the target's files, less any that load labels."""
        if isinstance(self.target, FolderDataset):
            steps = self.target.with_own_loaders(steps)
        pipeline: Callable[[Sample], Sample] = Compose(
            [step for step in Compose(steps).transforms if not loads_labels(step)]
        )
        return pipeline

    @cached_property
    def fingerprint(self) -> dict[str, Any]:
        """The sizes of some target files, and the class id of each value in the source's masks."""
        paths = map(self.target_path, evenly_spaced(len(self.names), 100))
        source = self.domains.get("source")
        return {
            "sizes": [os.path.getsize(path) if os.path.exists(path) else 0 for path in paths],
            "encoding": source.encoding.ids if isinstance(source, FolderDataset) else {},
        }

    def _count_source(self, indices: Sequence[int]) -> np.ndarray:
        source = self.domains["source"]

        def count(index: int) -> np.ndarray:
            info = source.get_data_info(index)
            if isinstance(source, FolderDataset):
                labels = source.read_labels(info["seg_map_path"])
            else:
                labels = Compose(loaders_of(source))(info)["gt_seg_map"]
            return class_counts(labels[::2, ::2])[: len(self.metainfo["classes"])]

        return np.stack([*in_threads(count, indices)])

    @cached_property
    def source_frequency(self) -> Tensor:
        """Each class's share of the labelled pixels, in up to 200 evenly spaced source masks."""
        counts = self._count_source(evenly_spaced(len(self.domains["source"]), 200)).sum(0)
        return torch.from_numpy(counts / max(counts.sum(), 1)).float()

    @cached_property
    def source_counts(self) -> np.ndarray:
        """Images×classes pixel counts of the whole source."""
        return self._count_source(range(len(self.domains["source"])))
