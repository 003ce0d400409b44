"""Rare-class sampling (DAFormer, Hoyer et al., CVPR 2022)."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from mmengine.dataset import Compose

from .domains import loads_labels
from .folder import Sample

_TRIES = 10
_MOST_REPEATS = 4


class RareClasses:
    """Draws a class by softmax((1 − frequency) / temperature), then a crop that holds it.

    No class makes its images more than four times as likely as they were, or a few stray pixels
    would have one image fill every batch. The draws that this leaves over are ordinary ones.

    Args:
        counts: images×classes pixel counts.
    """

    def __init__(self, counts: np.ndarray, temperature: float) -> None:
        self.counts, totals = counts, counts.sum(0)
        scores = np.where(totals > 0, -totals / max(totals.sum(), 1) / temperature, -np.inf)
        chances = np.exp(scores - scores.max())
        self.chances = np.minimum(chances / chances.sum(), _MOST_REPEATS * (counts > 0).mean(0))

    def draw(self, dataset: Any, ordinary: int) -> Sample:
        """`ordinary` is the image to take if no class is drawn."""
        wanted = int(self.chances.cumsum().searchsorted(np.random.rand(), "right"))
        if wanted == len(self.chances):
            return dataset[ordinary]
        index = int(np.random.choice(self.counts[:, wanted].nonzero()[0]))
        steps = dataset.pipeline.transforms
        cut = max((place + 1 for place, step in enumerate(steps) if loads_labels(step)), default=0)
        loaded, crop = Compose(steps[:cut])(dataset.get_data_info(index)), Compose(steps[cut:])
        for _ in range(_TRIES):
            sample: Sample = crop(copy.deepcopy(loaded))
            if (sample["data_samples"].gt_sem_seg.data == wanted).float().mean() > 0.002:
                break
        return sample
