"""Colour jitter for a whole batch on its device, for any number of bands."""

from __future__ import annotations

import torch
from torch import Tensor


def colour_jitter(images: Tensor, strength: float, noise: float = 0) -> Tensor:
    """Change each image's gamma, brightness, tint, contrast and saturation at random.

    Args:
        images: N×bands×H×W floats from 0 to 255.
        strength: the largest relative change; the tint gets a quarter of it.
        noise: the largest standard deviation of added Gaussian noise, in grey levels.
    """
    count, bands = images.shape[:2]

    def draw(reach: float, per_image: int = 1) -> Tensor:
        return images.new_empty(count, per_image, 1, 1).uniform_(-reach, reach)

    out = (images / 255).clamp_(min=0).pow_(draw(strength).exp())
    out *= 255 * (1 + draw(strength)) * (1 + draw(strength / 4, bands))
    out = torch.lerp(out.mean((1, 2, 3), keepdim=True), out, 1 + draw(strength))
    out = torch.lerp(out.mean(1, keepdim=True), out, 1 + draw(strength))
    if noise:
        out += torch.randn_like(out) * draw(noise).abs()
    return out.clamp_(0, 255)
