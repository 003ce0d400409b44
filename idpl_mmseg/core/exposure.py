"""Choosing, without labels, the exposure at which a model reads the target best.

Each exposure is scored by the mutual information of pixel and predicted class (Bridle et al.,
NIPS 1991), which is the entropy of the mean prediction less the mean entropy:

    I = H(mean p) − mean H(p)

The mean entropy has to fall too. By itself it would reward an exposure that blanks the images into
one class, and I by itself one that makes up a rare class's objects.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

from .confidence import entropy

_MARGIN = 0.05


def exposed(images: Tensor, gain: float) -> Tensor:
    """Brighten or darken images on a 0–255 scale. Highlights clip, as in a camera."""
    return images if gain == 1 else (images * float(gain)).clamp_(max=255)


class Reading(NamedTuple):
    """I and the mean entropy, in nats."""

    information: float
    doubt: float

    @classmethod
    def of(cls, logits: Tensor) -> Reading:
        """From the P×C logits of sampled pixels."""
        log_probs = logits.T[..., None].log_softmax(0)
        log_mean = log_probs.logsumexp(1, keepdim=True) - math.log(len(logits))
        doubt = float(entropy(log_probs).mean())
        return cls(float(entropy(log_mean)) - doubt, doubt)


def best_exposure(readings: Mapping[float, Reading]) -> float:
    """The gain with the most information, of those that clearly beat a gain of 1 on both counts."""
    least, most = (1 + _MARGIN) * readings[1].information, (1 - _MARGIN) * readings[1].doubt
    better = [gain for gain, (told, doubt) in readings.items() if told > least and doubt < most]
    return max(better, key=readings.__getitem__, default=1)
