"""Prediction as a stream of horizontal strips, so that a large image's logits are never whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ..core.resampling import resize

Strips = Iterable[Tensor]
"""Logits from top to bottom, as N×C×rows×W blocks."""

_STRIP_PIXELS = 2**20


def _starts(length: int, window: int, stride: int) -> list[int]:
    last = max(length - window, 0)
    return [*range(0, last, stride), last]


def _window_logits(model: Any, images: Tensor) -> Tensor:
    logits: Tensor = model.encode_decode(images, [{"img_shape": images.shape[2:]}])
    return logits.float()


def logit_strips(model: Any, images: Tensor) -> Iterator[Tensor]:
    """The logits of normalised N×bands×H×W images, by the model's `test_cfg`."""
    if model.test_cfg.get("mode") != "slide":
        yield _window_logits(model, images)
        return
    (tall, wide), (down, across) = model.test_cfg.crop_size, model.test_cfg.stride
    count, _, height, width = images.shape
    tops = _starts(height, tall, down)
    # The last channel counts the windows that cover each pixel.
    band = images.new_zeros((count, model.out_channels + 1, min(tall, height), width))
    for top, next_top in zip(tops, [*tops[1:], height], strict=True):
        for left in _starts(width, wide, across):
            columns = slice(left, left + wide)
            band[:, :-1, :, columns] += _window_logits(
                model, images[..., top : top + tall, columns]
            )
            band[:, -1, :, columns] += 1
        done = next_top - top
        yield band[:, :-1, :done] / band[:, -1:, :done]
        band = band.roll(-done, 2)
        band[:, :, -done:] = 0


def cropped(strips: Strips, size: Sequence[int]) -> Iterator[Tensor]:
    """Cut off the padding below and right of `size`."""
    rows = size[0]
    for strip in strips:
        if rows > 0:
            yield strip[..., :rows, : size[1]]
        rows -= strip.shape[2]


def resized(
    strips: Strips, height: int, size: Sequence[int], align_corners: bool
) -> Iterator[Tensor]:
    """Bilinear resizing from `height` rows to `size`, a few rows at a time."""
    rows = torch.arange(size[0], dtype=torch.float64)
    if align_corners:
        position = rows * (height - 1) / max(size[0] - 1, 1)
    else:
        position = ((rows + 0.5) * height / size[0] - 0.5).clamp(0, height - 1)
    above, below = position.floor().long(), position.ceil().long()
    seen, done, previous = 0, 0, None
    for strip in strips:
        held = strip if previous is None else torch.cat([previous, strip], 2)
        seen += strip.shape[2]
        first, ready = seen - held.shape[2], int((below < seen).sum())
        for block in torch.arange(done, ready).split(max(1, _STRIP_PIXELS // size[1])):
            if len(block):
                weight = position[block].frac().to(held)[:, None]
                mixed = held[:, :, above[block] - first].lerp(
                    held[:, :, below[block] - first], weight
                )
                yield resize(mixed, (len(block), size[1]), align_corners)
        done, previous = ready, strip[:, :, -1:]


def original_size_strips(model: Any, image: Tensor, meta: dict[str, Any]) -> Iterator[Tensor]:
    """One preprocessed image's logits at its `ori_shape`."""
    _, right, _, bottom = meta.get("img_padding_size", (0, 0, 0, 0))
    size = image.shape[-2] - bottom, image.shape[-1] - right
    strips = cropped(logit_strips(model, image[None]), size)
    if size == tuple(meta["ori_shape"]):
        return strips
    return resized(strips, size[0], meta["ori_shape"], model.align_corners)
