"""Adversarial losses for a discriminator with K heads: one per class, or a single global one.

A head's loss is its per-pixel loss summed with its attention as fixed weights. Heads are then
averaged with equal weight, over those present on both sides, so a pole counts as much as a road
and no head wins by noticing that its class is missing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

Criterion = Callable[..., Tensor]
CRITERIA: dict[str, Criterion] = {
    "cross_entropy": F.binary_cross_entropy_with_logits,
    "least_squares": F.mse_loss,
}


class Verdict(NamedTuple):
    """Per-pixel logits and attention (N×K×P), and which heads have pixels to judge (N×K).

    A high logit says "reference": the side, easy or source, that the other should pass for.
    """

    logits: Tensor
    attention: Tensor
    present: Tensor

    def per_head(self, per_pixel: Tensor) -> Tensor:
        """Average N×K×P values by attention, then over the crops in which each head is present."""
        per_crop = (per_pixel * self.attention.detach()).sum(2)
        return (per_crop * self.present).sum(0) / self.present.sum(0).clamp(min=1)

    def loss(self, label: float, heads: Tensor, criterion: Criterion) -> Tensor:
        """The mean over the `heads` marked. With none marked it is zero, and still in the graph."""
        per_pixel = criterion(self.logits, torch.full_like(self.logits, label), reduction="none")
        return (self.per_head(per_pixel) * heads).sum() / heads.sum().clamp(min=1)


def shared_heads(reference: Verdict, other: Verdict) -> Tensor:
    return reference.present.any(0) & other.present.any(0)


def discriminator_loss(reference: Verdict, other: Verdict, criterion: Criterion) -> Tensor:
    """L_D. With cross-entropy, chance is log 2."""
    heads = shared_heads(reference, other)
    return (reference.loss(1, heads, criterion) + other.loss(0, heads, criterion)) / 2
