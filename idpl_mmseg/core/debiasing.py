"""Taking the source loss's class weights back out of the logits, as far as is safe.

A class trained with weight w is predicted as if it were w times as common. Logit adjustment
(Menon et al., ICLR 2021) subtracts log w, which can erase a thin class. Here each offset stops
once its class is predicted as often as it occurs in the source:

    b[c] in [−log(w[c] / min w), 0], such that share(argmax(logits + b) = c) ≈ frequency[c]
"""

from __future__ import annotations

import torch
from torch import Tensor

_SHARPNESS = 5  # a steep softmax stands in for the arg max, so that rare shares are never zero


def class_offsets(logits: Tensor, frequency: Tensor, class_weight: Tensor) -> Tensor:
    """The C offsets b, from the P×C logits of sampled target pixels."""
    lowest = (class_weight.min() / class_weight).log().nan_to_num(0, neginf=0)
    offsets = torch.zeros_like(lowest)
    for _ in range(60):
        share = ((logits + offsets) * _SHARPNESS).softmax(1).mean(0)
        offsets += 0.5 * (frequency.clamp(min=1e-6) / share.clamp(min=1e-9)).log()
        offsets.clamp_(lowest, torch.zeros_like(lowest))
    return offsets
