"""Photometric augmentation of a whole batch on its device, for any number of bands."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import check_number

_FLOOR = 16  # grey levels added before a logarithm, so that noise in the black counts for little


def colour_jitter(images: Tensor, strength: float) -> Tensor:
    """Change each image's gamma, brightness, tint, contrast and saturation at random.

    Args:
        images: N×bands×H×W floats from 0 to 255.
        strength: the largest relative change; the tint gets a quarter of it.
    """
    count, bands = images.shape[:2]

    def draw(reach: float, per_image: int = 1) -> Tensor:
        return images.new_empty(count, per_image, 1, 1).uniform_(-reach, reach)

    out = (images.contiguous() / 255).clamp_(min=0).pow_(draw(strength).exp())
    out *= 255 * (1 + draw(strength)) * (1 + draw(strength / 4, bands))
    out = torch.lerp(out.mean((1, 2, 3), keepdim=True), out, 1 + draw(strength))
    out = torch.lerp(out.mean(1, keepdim=True), out, 1 + draw(strength))
    return out.clamp_(0, 255)


def restyled(images: Tensor, valid: Tensor, like: Tensor, like_valid: Tensor) -> Tensor:
    """Give each band of a batch the gain and gamma that match another batch's tones.

    The mean and spread of the logarithms are matched, over the N×H×W `valid` pixels of each.
    """

    def moments(logs: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        logs, share = logs[..., ::4, ::4], mask[:, None, ::4, ::4] / mask[:, ::4, ::4].sum()
        mean = (logs * share).sum((0, 2, 3), keepdim=True)
        return mean, ((logs - mean).square() * share).sum((0, 2, 3), keepdim=True).sqrt() + 1e-3

    ours, theirs = ((x.clamp(min=0) + _FLOOR).log() for x in (images, like))
    (mean, spread), (new_mean, new_spread) = moments(ours, valid), moments(theirs, like_valid)
    gamma = (new_spread / spread).clamp(0.5, 2)
    return (((ours - mean) * gamma + new_mean).exp() - _FLOOR).clamp(0, 255)


def gaussian_blur(images: Tensor, sigma: float) -> Tensor:
    reach = math.ceil(2 * sigma)
    taps = (torch.arange(-reach, reach + 1, device=images.device) / sigma).square().div(-2)
    padded = F.pad(images, [reach] * 4, mode="replicate")
    for axis in (2, 3):
        padded = (padded.unfold(axis, len(taps), 1) * taps.softmax(0)).sum(-1)
    return padded


@dataclass(frozen=True)
class Jitter:
    """The augmentation that `UDASegmentor`'s `jitter`, `noise` and `blur` describe."""

    strength: float
    noise: float
    blur: float

    def __post_init__(self) -> None:
        check_number("model.jitter", self.strength, 0, 1)
        check_number("model.noise", self.noise)
        check_number("model.blur", self.blur)

    def __call__(self, images: Tensor) -> Tensor:
        if self.strength:
            images = colour_jitter(images, self.strength)
        # Drawn on the host, which then need not wait for the device.
        if self.blur and (share := float(torch.rand((), device="cpu"))) > 0.5:
            images = gaussian_blur(images, self.blur * (2 * share - 1))
        if self.noise:
            level = images.new_empty(len(images), 1, 1, 1).uniform_(0, self.noise)
            images = images + torch.randn_like(images) * level
        return images
