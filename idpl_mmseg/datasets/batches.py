"""Training batches. Each is a function of the seed, the phase, the step and the rank alone.

So a resumed run draws the same crops without replaying earlier ones, with any number of workers.
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ..core import IGNORE
from ..core.schedule import Phase
from ..store import RoundStore
from .domains import DomainPair, loads_labels
from .folder import Sample
from .rare_classes import RareClasses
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

    def to(self, device: torch.device) -> Batch:
        moved = {
            domain: Crops(*(tensor.to(device, non_blocking=True) for tensor in crops))
            for domain, crops in self.crops.items()
        }
        return Batch(moved, self.is_split)

    def parts(self, most: int | None) -> list[Batch]:
        """Batches of `most` crops per domain, or as few as leave each with every kind of crop."""
        sides = {domain: 2 if domain == "target" and self.is_split else 1 for domain in self.crops}
        sizes = {domain: len(crops.images) for domain, crops in self.crops.items()}
        wanted = -(-max(sizes.values()) // most) if most else 1
        count = min(wanted, *(sizes[domain] // sides[domain] for domain in sizes))

        def cut(domain: str, part: int) -> Crops:
            by_side = (tensor.unflatten(0, (sides[domain], -1)) for tensor in self.crops[domain])
            return Crops(*(tensor[:, part::count].flatten(0, 1) for tensor in by_side))

        return [Batch({d: cut(d, part) for d in sizes}, self.is_split) for part in range(count)]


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
        temperature = (
            self.data.rare_classes if self.phase.round and "source" in self.counts else None
        )
        self._rare = RareClasses(self.data.source_counts, temperature) if temperature else None
        split = self.store.read_subdomains() if self.store else {}
        self.is_split = "target" in self.counts and len(split) > 1
        if self.is_split:
            is_easy = np.array([split[name][1] for name in self.data.names])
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
            crops[domain] = Crops.stack([self.draw(domain, *draw) for draw in draws], self.size)
        return Batch(crops, self.is_split)

    def draw(self, domain: str, pool: str, position: int) -> Sample:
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
        if domain == "source" and self._rare:
            return self._rare.draw(self.data.domains[domain], index)
        if domain == "source" or self.data.has_own_labels(index):
            sample: Sample = self.data.domains[domain][index]
            return sample
        return self._unlabelled(index)

    def _unlabelled(self, index: int) -> Sample:
        load, *steps = [s for s in self.data.target.pipeline.transforms if not loads_labels(s)]
        sample: Sample = load(self.data.target_image(index))
        if self.store:
            labels = resize_labels(
                self.store.read_labels(self.data.names[index]), sample["ori_shape"]
            )
            sample |= {"gt_seg_map": labels, "seg_fields": ["gt_seg_map"]}
        for step in steps:
            sample = step(sample)
        return sample
