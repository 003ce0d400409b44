"""Prediction as a stream of horizontal strips, so that a large image's logits are never whole."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..core.confidence import class_logits
from ..core.resampling import resize, row_positions, rows_at
from .step import is_plain

Strips = Iterable[Tensor]
"""Logits from top to bottom, as N×C×rows×W blocks."""

LARGE_IMAGE = 2**23
"""Pixels beyond which an image is predicted by sliding window, whatever its model's mode."""

_STRIP_PIXELS = 2**20


def _starts(length: int, window: int, stride: int) -> list[int]:
    last = max(length - window, 0)
    return [*range(0, last, stride), last]


def _plain_logits(model: Any, images: Tensor, size: Sequence[int]) -> Tensor:
    head = model.decode_head
    if not is_plain(head):
        return resize(model.encode_decode(images, [{"img_shape": images.shape[2:]}]).float(), size)
    # Enlarged in float32: in bfloat16, neighbouring confidences would collapse into steps.
    logits = head(model.extract_feat(images)).float().contiguous()
    return resize(logits, size, head.align_corners)


def _window_logits(model: Any, images: Tensor, zooms: Sequence[float]) -> Tensor:
    """Average the probabilities over the `zooms`, with every second view mirrored."""
    size = images.shape[2:]
    if tuple(zooms) == (1,):
        return _plain_logits(model, images, size)
    total = images.new_zeros(())
    for place, zoom in enumerate(zooms):
        # Multiples of 32 suit every backbone's strides.
        view = resize(
            images, size if zoom == 1 else [32 * max(1, round(n * zoom / 32)) for n in size]
        )
        logits = _plain_logits(model, view.flip(3) if place % 2 else view, size)
        total = total + class_logits(logits.flip(3) if place % 2 else logits).softmax(1)
    return total.clamp_(min=1e-30).log_()


def logit_strips(model: Any, images: Tensor, zooms: Sequence[float] = (1,)) -> Iterator[Tensor]:
    """The logits of normalised N×bands×H×W images, by the model's `test_cfg`."""
    count, _, height, width = images.shape
    if model.test_cfg.get("mode") == "slide":
        (tall, wide), (down, across) = model.test_cfg.crop_size, model.test_cfg.stride
    elif height * width > LARGE_IMAGE:
        (tall, wide), (down, across) = (1024, 1024), (896, 896)
    else:
        tall, wide, down, across = height, width, height, width
    if height <= tall and width <= wide:
        yield _window_logits(model, images, zooms)
        return
    tops = _starts(height, tall, down)
    channels = model.out_channels if tuple(zooms) == (1,) else model.num_classes
    # The last channel counts the windows that cover each pixel.
    band = images.new_zeros((count, channels + 1, min(tall, height), width))
    for top, next_top in zip(tops, [*tops[1:], height], strict=True):
        for left in _starts(width, wide, across):
            window = images[..., top : top + tall, left : left + wide]
            band[:, :-1, :, left : left + wide] += _window_logits(model, window, zooms)
            band[:, -1, :, left : left + wide] += 1
        done = next_top - top
        for rows in band[:, :, :done].split(max(1, _STRIP_PIXELS // width), 2):
            yield rows[:, :-1] / rows[:, -1:]
        band[:, :, :-done] = band[:, :, done:].clone()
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
    positions = row_positions(height, size[0], align_corners)
    seen, done, previous = 0, 0, None
    for strip in strips:
        held = strip if previous is None else torch.cat([previous, strip], 2)
        seen += strip.shape[2]
        first, ready = seen - held.shape[2], int((positions.ceil() < seen).sum())
        for block in positions[done:ready].split(max(1, _STRIP_PIXELS // size[1])):
            if len(block):
                yield rows_at(held, block - first, size[1], align_corners)
        done, previous = ready, strip[:, :, -1:]


def original_size_strips(
    model: Any, images: Tensor, size: Sequence[int], original: Sequence[int]
) -> Iterator[Tensor]:
    """The logits of normalised images that measure `size` without padding, at `original` size."""
    strips = cropped(logit_strips(model, images), size)
    if tuple(size) == tuple(original):
        return strips
    if max(map(math.prod, (size, original))) <= _STRIP_PIXELS:  # one pass takes half the time
        return iter([resize(torch.cat([*strips], 2), original, model.align_corners)])
    return resized(strips, size[0], original, model.align_corners)


def padded(model: Any, images: Tensor) -> Tensor:
    """Pad as the data preprocessor does when testing."""
    config = model.data_preprocessor.test_cfg or {}
    least, divisor = config.get("size") or (0, 0), config.get("size_divisor") or 1
    below, right = (
        max(wanted - length, -length % divisor)
        for wanted, length in zip(least, images.shape[2:], strict=True)
    )
    if not below and not right:
        return images
    return F.pad(images, (0, right, 0, below), value=model.data_preprocessor.pad_val)
