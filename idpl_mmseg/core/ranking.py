"""Which target images to label next.

An image's doubt about a class is its pixels predicted as that class times one minus their mean
confidence, as a share of that class's doubt over all images. Images are picked greedily to raise
Σ over classes of √(doubt covered), so that every class counts alike and repeats count less.
"""

from __future__ import annotations

import torch

from .subdomains import Instances


def label_next(instances: Instances, most: int = 100) -> list[tuple[int, float, int]]:
    """Each pick's index, its gain, and the class that it adds most for."""
    doubt = (instances.pixels * (1 - instances.confidence)).nan_to_num()
    doubt /= doubt.sum(0).clamp(min=1e-9)
    covered, is_taken, picks = (
        torch.zeros_like(doubt[0]),
        torch.zeros(len(doubt), dtype=torch.bool),
        [],
    )
    for _ in range(min(most, len(doubt))):
        gains = (covered + doubt).sqrt_().sub_(covered.sqrt())
        best = int(gains.sum(1).masked_fill_(is_taken, -1).argmax())
        picks.append((best, float(gains[best].mean()), int(gains[best].argmax())))
        covered += doubt[best]
        is_taken[best] = True
    return picks
