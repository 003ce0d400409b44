"""Losses that each count their own pixels alone, and are zero if there are none.

`log_probs` is N×C×H×W in float32, `labels` N×H×W with IGNORE, and `mask` N×H×W.
None of them makes the host wait for the device.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from .confidence import IGNORE


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1e-12)


def cross_entropy(
    log_probs: Tensor,
    labels: Tensor,
    class_weight: Tensor | None = None,
    pixel_weight: Tensor | None = None,
) -> Tensor:
    """Class weights shift the mean between classes. Pixel weights scale the loss itself."""
    kept = labels != IGNORE
    per_pixel = F.nll_loss(log_probs, labels, ignore_index=IGNORE, reduction="none")
    if pixel_weight is not None:
        per_pixel = per_pixel * pixel_weight
    if class_weight is None:
        return masked_mean(per_pixel, kept)
    return masked_mean(per_pixel, class_weight[labels * kept] * kept)


def dice_loss(log_probs: Tensor, labels: Tensor) -> Tensor:
    """One minus the soft Dice score of all N crops, averaged over the classes in `labels`."""
    classes = torch.arange(log_probs.shape[1], device=labels.device).view(-1, 1, 1)
    probs, truth = log_probs.exp() * (labels != IGNORE)[:, None], labels[:, None] == classes
    shared, predicted, true = (maps.sum((0, 2, 3)) for maps in (probs * truth, probs, truth))
    return masked_mean(1 - 2 * shared / (predicted + true + 1), true > 0)


def soft_cross_entropy(log_probs: Tensor, probs: Tensor, mask: Tensor) -> Tensor:
    return masked_mean(-(probs * log_probs).sum(1), mask)


def divergence_from_uniform(log_probs: Tensor, mask: Tensor) -> Tensor:
    """KL(uniform ‖ p)."""
    return masked_mean(-log_probs.mean(1) - math.log(log_probs.shape[1]), mask)
