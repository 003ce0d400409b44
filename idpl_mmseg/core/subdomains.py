"""Step 2: split the target images into an easy and a hard subdomain.

An instance is the set of pixels of one image predicted as one class. It is easy if its mean
confidence reaches the median over all instances. An image's confidence coefficient is its share
of easy instances.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor


class Instances(NamedTuple):
    """Of N images: N×C pixel counts and mean confidences, and N mean entropies."""

    pixels: Tensor
    confidence: Tensor
    entropy: Tensor

    def confidence_of_large(self, min_area: float) -> Tensor:
        """N×C confidences, NaN for instances under `min_area` of their image."""
        large = self.pixels >= (min_area * self.pixels.sum(1, keepdim=True)).clamp(min=1)
        return self.confidence.where(large, torch.nan)


def confidence_coefficients(confidence: Tensor, per_class: bool = False) -> Tensor:
    """Each image's share of easy instances, from N×C confidences with NaN for no instance."""
    median = confidence.nanquantile(0.5, dim=0 if per_class else None)
    return (confidence >= median).sum(1).double() / confidence.isfinite().sum(1).clamp(min=1)


def easy_images(scores: Tensor, tie_break: Tensor, easy_share: float) -> Tensor:
    """Mark the top `easy_share` of N images. Further ties go to the earlier image.

    Each side gets at least one image, except that a lone image is easy.
    """
    total = len(scores)
    order = tie_break.argsort(descending=True, stable=True)
    order = order[scores[order].argsort(descending=True, stable=True)]
    easy = torch.zeros(total, dtype=torch.bool)
    easy[order[: max(1, min(round(easy_share * total), total - 1))]] = True
    return easy
