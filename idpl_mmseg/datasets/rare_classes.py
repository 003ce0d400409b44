"""Rare-class sampling (DAFormer, Hoyer et al., CVPR 2022)."""

from __future__ import annotations

from typing import Any

import numpy as np

from .folder import Sample

_TRIES = 10


class RareClasses:
    """Draws a class by softmax((1 − frequency) / temperature), then a crop that holds it.

    Args:
        counts: images×classes pixel counts.
    """

    def __init__(self, counts: np.ndarray, temperature: float) -> None:
        self.counts, totals = counts, counts.sum(0)
        scores = np.where(totals > 0, -totals / max(totals.sum(), 1) / temperature, -np.inf)
        chances = np.exp(scores - scores.max())
        self.chances = chances / chances.sum()

    def draw(self, dataset: Any) -> Sample:
        wanted = np.random.choice(len(self.chances), p=self.chances)
        index = int(np.random.choice(self.counts[:, wanted].nonzero()[0]))
        for _ in range(_TRIES):
            sample: Sample = dataset[index]
            if (sample["data_samples"].gt_sem_seg.data == wanted).float().mean() > 0.002:
                break
        return sample
