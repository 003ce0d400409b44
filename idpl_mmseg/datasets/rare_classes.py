"""Rare-class sampling (DAFormer, Hoyer et al., CVPR 2022)."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from mmengine.dataset import Compose

from .domains import loads_labels
from .folder import Sample
from .transforms import RandomWindow

_TRIES = 10
_MOST_REPEATS = 4


class RareClasses:
    """Draws a class by softmax((1 − frequency) / temperature), then a crop that holds it.

    Some draws stay ordinary ones, for two reasons. A class's chance is at most four times the share
    of images that hold it, or a few stray pixels would have one image fill every batch. And the
    more images hold no rare class, the more draws are left for them, up to half.

    Args:
        counts: images×classes pixel counts.
    """

    def __init__(self, counts: np.ndarray, temperature: float) -> None:
        self.counts, totals = counts, counts.sum(0)
        scores = np.where(totals > 0, -totals / max(totals.sum(), 1) / temperature, -np.inf)
        chances = np.exp(scores - scores.max())
        chances /= chances.sum()
        chances *= (1 + counts[:, chances > 0.01 * chances.max()].any(1).mean()) / 2
        self.chances = np.minimum(chances, _MOST_REPEATS * (counts > 0).mean(0))

    def draw(self, dataset: Any, ordinary: int) -> Sample:
        """`ordinary` is the image to take if no class is drawn."""
        wanted = int(self.chances.cumsum().searchsorted(np.random.rand(), "right"))
        if wanted == len(self.chances):
            return dataset[ordinary]
        index = int(np.random.choice(self.counts[:, wanted].nonzero()[0]))
        steps = dataset.pipeline.transforms
        cut = max((place + 1 for place, step in enumerate(steps) if loads_labels(step)), default=0)
        loaded, crop = Compose(steps[:cut])(dataset.get_data_info(index)), Compose(steps[cut:])
        # Other transforms may write into the pixels, which are slow to copy for a large image.
        fresh = copy.copy if isinstance(steps[cut], RandomWindow) else copy.deepcopy
        for _ in range(_TRIES):
            sample: Sample = crop(fresh(loaded))
            if (sample["data_samples"].gt_sem_seg.data == wanted).float().mean() > 0.002:
                break
        return sample
