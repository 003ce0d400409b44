"""Masks for making a target crop harder: ClassMix's pasted classes, and MIC's hidden blocks.

ClassMix across domains is from DACS (Tranheden et al., WACV 2021). Masked consistency is from
MIC (Hoyer et al., CVPR 2023).
"""

from __future__ import annotations

import torch
from torch import Tensor

from .confidence import IGNORE


def half_of_the_classes(labels: Tensor) -> Tensor:
    """Mark, in each of N×H×W `labels`, the pixels of a random half of its classes, rounded up."""
    flat = labels.flatten(1)
    present = flat.new_zeros((len(flat), IGNORE + 1), dtype=torch.bool).scatter_(1, flat, True)
    present[:, IGNORE] = False
    rank = (torch.rand(present.shape, device=flat.device) + ~present).argsort(1).argsort(1)
    chosen = 2 * rank < present.sum(1, keepdim=True)
    return chosen.gather(1, flat).view_as(labels)


def visible_blocks(like: Tensor, hidden: float, block: int) -> Tensor:
    """A mask of the N×H×W shape of `like`, in which each block is False with chance `hidden`."""
    count, height, width = like.shape
    grid = torch.rand(count, -(-height // block), -(-width // block), device=like.device) >= hidden
    rows, columns = (torch.arange(n, device=like.device) // block for n in (height, width))
    return grid[:, rows][:, :, columns]
