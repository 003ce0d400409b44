"""What labelling needs of a prediction: the top class, its probability, and their histogram.

The float16 values in (0, 1] are 15,360 bit patterns in numeric order, so counting
(class, pattern) pairs gives exact quantiles of the rounded confidences without a sort.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

IGNORE = 255
MAX_CLASSES = 255

_PATTERN_OF_ONE = 0x3C00
_CPU_STRIP = 2**18  # logits per strip: few enough to stay in cache between the passes over them


class TopClass(NamedTuple):
    """One image's arg max (H×W, uint8) and its softmax probability (H×W, float32)."""

    classes: Tensor
    confidence: Tensor


def class_logits(logits: Tensor) -> Tensor:
    """Read a single-logit head's `s` as the two logits `(0, s)`. Shape …×C×H×W."""
    if logits.shape[-3] > 1:
        return logits
    return torch.cat([torch.zeros_like(logits), logits], dim=-3)


def entropy(log_probs: Tensor) -> Tensor:
    """Entropy in nats, from …×C×H×W to …×H×W."""
    return -(log_probs.exp() * log_probs).sum(-3)


def normalised_entropy(logits: Tensor) -> Tensor:
    """Entropy divided by log C, so from 0 to 1."""
    return entropy(logits.float().log_softmax(-3)) / math.log(logits.shape[-3])


def top_class(logits: Tensor) -> TopClass:
    """Reduce C×H×W logits. Ties go to the first class, as with `argmax`."""
    logits = class_logits(logits)
    count, height, width = logits.shape
    ranks, totals = (logits.new_empty((height, width), dtype=torch.float32) for _ in range(2))
    countdown = torch.arange(0.0, -count, -1, device=logits.device).view(-1, 1, 1)
    rows = max(1, _CPU_STRIP // (count * width)) if logits.is_cpu else height
    parts = logits.detach().split(rows, 1), ranks.split(rows), totals.split(rows)
    room = ranks.new_empty((2, count, min(rows, height), width))  # fresh memory is slow to touch
    for part, rank, total in zip(*parts, strict=True):
        strip = part.float() if part.stride(2) == 1 else part.float().contiguous()
        gap, marks = room[:, :, : len(rank)]
        torch.sub(strip, torch.amax(strip, 0, out=rank), out=gap)
        # On a CPU `amax` and `exp2` are several times faster than `argmax` and `exp`.
        torch.amax(torch.add(countdown, gap, alpha=3e38, out=marks), 0, out=rank)
        torch.sum(gap.mul_(math.log2(math.e)).exp2_(), 0, out=total)
    return TopClass(ranks.neg_().byte(), totals.reciprocal_())


def _first_pattern(num_classes: int) -> int:
    """No top probability lies under 1/C, so the bins start just below it."""
    return int(torch.tensor(1 / num_classes).half().view(torch.int16)) - 1


def bin_values(num_classes: int) -> Tensor:
    """The confidence that each bin of a histogram stands for, ascending, in float64."""
    patterns = torch.arange(_first_pattern(num_classes), _PATTERN_OF_ONE + 1, dtype=torch.int16)
    return patterns.view(torch.float16).double()


def histogram(top: TopClass, num_classes: int) -> Tensor:
    """Count pixels by class and confidence on their device. Returns C×bins, on the CPU."""
    first = _first_pattern(num_classes)
    bins = _PATTERN_OF_ONE + 1 - first
    patterns = top.confidence.half().view(torch.int16).clamp_(first, _PATTERN_OF_ONE)
    index = top.classes.int().mul_(bins).add_(patterns.sub_(first))
    return index.flatten().bincount(minlength=num_classes * bins).view(num_classes, bins).cpu()


def keep_confident(top: TopClass, thresholds: Tensor) -> Tensor:
    """The H×W uint8 labels of pixels that reach their class's threshold, and IGNORE elsewhere."""
    needed = thresholds.to(top.confidence).index_select(0, top.classes.flatten().int())
    is_doubtful = (top.confidence >= needed.view_as(top.confidence)).logical_not_()
    return is_doubtful.view(torch.uint8).mul_(IGNORE).bitwise_or_(top.classes)
