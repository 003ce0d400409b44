"""Choosing, without labels, the exposure at which a model reads the target best.

Each exposure is scored by the mutual information of pixel and predicted class (Bridle et al.,
NIPS 1991), which is the entropy of the mean prediction less the mean entropy:

    I = H(mean p) − mean H(p)

Confidence alone would reward an exposure that blanks the images into one class.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from torch import Tensor

from .confidence import entropy

_MARGIN = 1.05


def exposed(images: Tensor, gain: float) -> Tensor:
    """Brighten or darken images on a 0–255 scale. Highlights clip, as in a camera."""
    return images if gain == 1 else (images * float(gain)).clamp_(max=255)


def information(logits: Tensor) -> float:
    """I in nats, from the P×C logits of sampled pixels."""
    log_probs = logits.T[..., None].log_softmax(0)
    log_mean = log_probs.logsumexp(1, keepdim=True) - math.log(len(logits))
    return float(entropy(log_mean) - entropy(log_probs).mean())


def best_exposure(scores: Mapping[float, float]) -> float:
    """The gain with the most information. It has to lead a gain of 1 by a twentieth."""
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > _MARGIN * scores[1] else 1
