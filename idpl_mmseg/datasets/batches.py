"""Training batches. Each is a function of the seed, the phase, the step and the rank alone.

So a resumed run draws the same crops without replaying earlier ones, with any number of workers.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from mmcv.transforms import LoadAnnotations
from mmengine.dataset import Compose
from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS
from torch import Tensor
from torch.utils.data import Dataset

from ..core import IGNORE
from ..core.schedule import Phase
from ..errors import InputError
from ..store import RoundStore
from .folder import FolderDataset, Sample, image_name
from .transforms import resize_labels


class Crops(NamedTuple):
    """N×bands×H×W images on a 0–255 scale, N×H×W labels, and N×H×W that is False on padding."""

    images: Tensor
    labels: Tensor
    valid: Tensor

    @classmethod
    def stack(cls, packed: Sequence[Sample], size: Sequence[int]) -> Crops:
        """Pad the outputs of `PackSegInputs` to a common size, `size` at least."""
        images = [sample["inputs"] for sample in packed]
        shape = (len(images), *np.max([size, *(image.shape[1:] for image in images)], axis=0))
        dtype = torch.uint8 if all(i.dtype == torch.uint8 for i in images) else torch.float32
        crops = cls(
            torch.zeros((*shape, len(images[0])), dtype=dtype).permute(0, 3, 1, 2),
            torch.full(shape, IGNORE, dtype=torch.uint8),
            torch.zeros(shape, dtype=torch.bool),
        )
        for row, (image, sample) in enumerate(zip(images, packed, strict=True)):
            _, height, width = image.shape
            crops.images[row, :, :height, :width] = image
            crops.valid[row, :height, :width] = True
            if "gt_sem_seg" in sample["data_samples"]:
                crops.labels[row, :height, :width] = sample["data_samples"].gt_sem_seg.data[0]
        return crops


class Batch(NamedTuple):
    """One step's crops by domain. If `is_split`, the target's first half is easy, the rest hard."""

    crops: dict[str, Crops]
    is_split: bool = False


@DATASETS.register_module()
class DomainPair:
    """The source and target datasets of a run. Either may be any `BaseSegDataset`.

    Args:
        supervised: train on the target's own masks where it has them. Without this they are
            never opened.
    """

    def __init__(
        self,
        source: Mapping[str, Any] | None = None,
        target: Mapping[str, Any] | None = None,
        supervised: bool = False,
    ) -> None:
        self.supervised = supervised
        configs = {"source": source, "target": target}
        self.domains: dict[str, BaseSegDataset] = {
            domain: DATASETS.build(dict(config)) for domain, config in configs.items() if config
        }
        if not self.domains:
            raise InputError("DomainPair has neither a source nor a target. Give at least one.")
        self.metainfo: dict[str, Any] = next(iter(self.domains.values())).metainfo
        self.names: list[str] = []
        if "target" in self.domains:
            self.names = [image_name(self.target, info["img_path"]) for info in _infos(self.target)]

    @property
    def target(self) -> BaseSegDataset:
        return self.domains["target"]

    def target_image(self, index: int) -> Sample:
        """A target image's record, with nothing that leads to its mask."""
        info: Sample = self.target.get_data_info(index)
        info.pop("seg_map_path", None)
        return info

    def target_pipeline(self, steps: Sequence[Any]) -> Callable[[Sample], Sample]:
        """Build `steps` for the target's files, less any that load labels."""
        if isinstance(self.target, FolderDataset):
            steps = self.target.with_own_loaders(steps)
        pipeline: Callable[[Sample], Sample] = Compose(
            [step for step in Compose(steps).transforms if not _loads_labels(step)]
        )
        return pipeline

    def source_class_counts(self, images: int = 200) -> Tensor:
        """Pixels per class, in evenly spaced source masks."""
        source = self.domains["source"]
        loaders = source.pipeline.transforms
        last = max(place for place, step in enumerate(loaders) if _loads_labels(step))
        counts = np.zeros(IGNORE + 1, np.int64)
        for index in evenly_spaced(len(source), images):
            info = source.get_data_info(index)
            if isinstance(source, FolderDataset):
                labels = source.read_labels(info["seg_map_path"])
            else:
                labels = Compose(loaders[: last + 1])(info)["gt_seg_map"]
            counts += np.bincount(labels[::2, ::2].ravel(), minlength=len(counts))
        return torch.from_numpy(counts[: len(self.metainfo["classes"])])


def evenly_spaced(total: int, most: int) -> list[int]:
    return [int(index) for index in np.linspace(0, total - 1, min(total, most)).round()]


def _infos(dataset: BaseSegDataset) -> Any:
    return map(dataset.get_data_info, range(len(dataset)))


def _loads_labels(step: object) -> bool:
    return isinstance(step, LoadAnnotations) or getattr(step, "__name__", "") == "load_labels"


@dataclass
class PhaseBatches(Dataset[Batch]):
    """One phase's batches for one rank, indexed by the step within the phase.

    Args:
        counts: how many crops of each domain a batch holds on each rank.
        size: the (height, width) that crops are padded to.
        store: the round's pseudo labels and split, if it has any.
    """

    data: DomainPair
    phase: Phase
    counts: dict[str, int]
    size: Sequence[int]
    seed: int
    store: RoundStore | None = None
    rank: int = 0
    world_size: int = 1
    _orders: dict[str, tuple[int, np.ndarray]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self._pools = {d: {d: np.arange(len(self.data.domains[d]))} for d in self.counts}
        easy = self.store.read_easy() if self.store else None
        self.is_split = "target" in self.counts and easy is not None and len(self.data.names) > 1
        if self.is_split and easy is not None:
            is_easy = np.array([name in easy for name in self.data.names])
            self._pools["target"] = {"easy": is_easy.nonzero()[0], "hard": (~is_easy).nonzero()[0]}

    @property
    def metainfo(self) -> dict[str, Any]:
        return self.data.metainfo

    def __len__(self) -> int:
        return self.phase.stop - self.phase.start

    def __getitem__(self, step: int) -> Batch:
        crops = {}
        for domain, pools in self._pools.items():
            count = -(-self.counts[domain] // len(pools))
            first = (step * self.world_size + self.rank) * count
            draws = [(pool, first + offset) for pool in pools for offset in range(count)]
            crops[domain] = Crops.stack([self._draw(domain, *draw) for draw in draws], self.size)
        return Batch(crops, self.is_split)

    def _draw(self, domain: str, pool: str, position: int) -> Sample:
        """The sample at `position` in an endless sequence of shuffles of the pool."""
        members = self._pools[domain][pool]
        epoch, place = divmod(position, len(members))
        if self._orders.get(pool, (None,))[0] != epoch:
            shuffle = np.random.default_rng(self.phase.seed(self.seed, pool, "order", epoch))
            self._orders[pool] = epoch, shuffle.permutation(members)
        index = int(self._orders[pool][1][place])

        # MMSeg's transforms draw from the global generators.
        seed = self.phase.seed(self.seed, pool, position)
        np.random.seed(seed)
        random.seed(seed)
        dataset = self.data.domains[domain]
        if domain == "source" or (
            self.data.supervised and "seg_map_path" in dataset.get_data_info(index)
        ):
            sample: Sample = dataset[index]
            return sample
        return self._unlabelled(index)

    def _unlabelled(self, index: int) -> Sample:
        load, *steps = [s for s in self.data.target.pipeline.transforms if not _loads_labels(s)]
        sample: Sample = load(self.data.target_image(index))
        if self.store:
            labels = resize_labels(
                self.store.read_labels(self.data.names[index]), sample["ori_shape"]
            )
            sample |= {"gt_seg_map": labels, "seg_fields": ["gt_seg_map"]}
        for step in steps:
            sample = step(sample)
        return sample
