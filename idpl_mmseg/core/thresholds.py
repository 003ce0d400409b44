"""Step 1, pseudo-label dynamic generation: per-class thresholds that follow the images.

For each image in turn, and each class c predicted in it with confidences q:

    ψ    = quantile(q ∪ {θ[c]}, 1 − α·θ[c]^γ)
    θ[c] = min(0.999, β·θ[c] + (1 − β)·ψ)

IDPL (Li et al., ICONIP 2022) describes the update in words. The recursion is that of IAST
(Mei et al., ECCV 2020).
"""

from __future__ import annotations

import torch
from torch import Tensor

from ..errors import InputError, check_count, check_number
from .confidence import MAX_CLASSES, bin_values, class_logits, histogram, keep_confident, top_class

HIGHEST = 0.999


def quantile_with(counts: Tensor, values: Tensor, extra: Tensor, level: Tensor) -> Tensor:
    """Each class's linearly interpolated quantile of its pixels and one `extra` value.

    `counts` is a C×bins histogram over `values`; `extra` and `level` have one entry per class.
    """
    cumulative = counts.cumsum(1)
    position = level * cumulative[:, -1]
    ranks = position.floor().long()[:, None] + torch.tensor([-1, 0, 1])
    bounded = torch.cat([values, values.new_tensor([torch.inf])])
    ranked = bounded[torch.searchsorted(cumulative, ranks, right=True)]
    ranked[ranks < 0] = -torch.inf
    # Merging `extra` into a sorted list puts clamp(extra, list[i - 1], list[i]) at place i.
    low, high = extra[:, None].clamp(ranked[:, :2], ranked[:, 1:]).unbind(1)
    return torch.lerp(low, high.clamp(max=1), position.frac())


class DynamicThresholds:
    """The thresholds of one pass over the target images.

    Args:
        num_classes: C.
        alpha: the share of a class that is kept when its threshold is near 1.
        beta: momentum.
        gamma: how much smaller that share is for a class with a low threshold.
        initial: every threshold's first value.
        ceiling: a pixel this confident is kept whatever its class's threshold.
    """

    def __init__(
        self,
        num_classes: int,
        alpha: float = 0.2,
        beta: float = 0.9,
        gamma: float = 8.0,
        initial: float = 0.9,
        ceiling: float = HIGHEST,
    ) -> None:
        check_count("num_classes", num_classes, 1)
        check_number("num_classes", num_classes, 1, MAX_CLASSES)
        check_number("gamma", gamma)
        for name, share in dict(alpha=alpha, beta=beta, initial=initial, ceiling=ceiling).items():
            check_number(name, share, 0, 1)
        self.alpha, self.beta, self.gamma, self.ceiling = alpha, beta, gamma, ceiling
        self.thresholds = torch.full((num_classes,), initial, dtype=torch.float64)
        self._values = bin_values(num_classes)

    def update(self, counts: Tensor) -> Tensor:
        """Follow one image's histogram, and return the thresholds to label that image with."""
        old = self.thresholds
        local = quantile_with(counts, self._values, old, 1 - self.alpha * old**self.gamma)
        new = torch.lerp(local, old, self.beta).clamp(max=HIGHEST)
        self.thresholds = torch.where(counts.any(1), new, old)
        return self.thresholds.clamp(max=self.ceiling)

    @torch.no_grad()
    def label(self, logits: Tensor) -> Tensor:
        """Turn N×C×H×W logits into N×H×W uint8 labels, with 255 where a pixel is not kept."""
        num_classes = len(self.thresholds)
        if logits.ndim != 4 or class_logits(logits).shape[1] != num_classes:
            raise InputError(f"Got logits of shape {(*logits.shape,)}. Give N×{num_classes}×H×W.")
        tops = map(top_class, logits)
        return torch.stack(
            [keep_confident(t, self.update(histogram(t, num_classes))) for t in tops]
        )
