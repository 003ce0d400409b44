"""Choosing the scale, the crop and the warm-up's length, from the data and the device."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .survey import Images

# In pixels after scaling: the mean width of the thinnest class, and of the typical one.
_THINNEST, _TYPICAL = 1.9, 8.0
_LARGE_TILE = 2048


@dataclass(frozen=True)
class Budget:
    """What a device trains on in reasonable time: crops, the frame they suit, and steps."""

    crop: tuple[int, int]
    frame: int
    warmup_iters: tuple[int, int]


CPU = Budget(crop=(128, 160), frame=320, warmup_iters=(300, 900))
GPU = Budget(crop=(512, 512), frame=1024, warmup_iters=(1500, 20000))
BATCH_SIZE = 4


@dataclass(frozen=True)
class Geometry:
    """How images are scaled and cut.

    Attributes:
        scale: a (width, height) box that every image is fitted into, or one factor for all.
        shape: a typical source image's (height, width) after that.
        class_width: the typical class's mean width after that, in pixels. 0 without a source.
    """

    scale: float | tuple[int, int]
    shape: tuple[int, int]
    crop: tuple[int, int]
    class_width: float

    @property
    def resize(self) -> list[dict[str, Any]]:
        """The test pipeline's step that scales, if one is needed."""
        key = "scale" if isinstance(self.scale, tuple) else "scale_factor"
        return [] if self.scale == 1 else [{"type": "Resize", key: self.scale, "keep_ratio": True}]


def _shares_pixel_size(source: Images, target: Images) -> bool:
    """A larger tile shows more ground. A larger photograph shows the same view in more detail."""
    sides = sorted(max(images.shape) for images in (source, target))
    are_tiles = source.is_tiled and target.is_tiled
    return are_tiles and not sides[0] < sides[1] <= min(2 * sides[0], _LARGE_TILE)


def _typical(widths: np.ndarray) -> float:
    """The widest class is the backdrop. With two classes, the other is then the typical one."""
    shapes = np.sort(widths[np.isfinite(widths)])
    return float(np.median(shapes[: max(1, len(shapes) - 1)]))


def _factor(source: Images, widths: np.ndarray | None, budget: Budget, are_tiles: bool) -> float:
    """Shrink towards the device's frame, but no further than the thin classes allow."""
    if widths is None:
        return 1.0 if are_tiles else min(1.0, GPU.frame / max(source.shape))
    wanted = max(0.5 * are_tiles, budget.frame / max(source.shape))
    needed = max(_THINNEST / np.nanmin(widths), _TYPICAL / _typical(widths))
    return float(min(1, max(wanted, needed)))


def choose_geometry(
    source: Images, target: Images, widths: np.ndarray | None, budget: Budget, scale: float | None
) -> Geometry:
    are_tiles = scale is not None or _shares_pixel_size(source, target)
    factor = scale or _factor(source, widths, budget, are_tiles)
    height, width = (max(1, round(length * factor)) for length in source.shape)
    # Multiples of 32 suit every backbone's strides.
    fitting = (32 * max(2, length // 32) for length in (height, width))
    tall, wide = (min(pair) for pair in zip(budget.crop, fitting, strict=True))
    class_width = 0.0 if widths is None else factor * _typical(widths)
    if are_tiles:
        return Geometry(round(factor, 3), (height, width), (tall, wide), class_width)
    # The box leaves room for the target's shape, so that both are matched by their long side.
    long = max(height, width)
    short = math.ceil(long * max(min(i.shape) / max(i.shape) for i in (source, target)))
    box = (long, short) if width >= height else (short, long)
    return Geometry(box, (height, width), (tall, wide), class_width)


def choose_warmup_iters(count: int, geometry: Geometry, budget: Budget) -> int:
    """Forty passes over the pixels of `count` images, within the device's budget."""
    steps = 40 * count * math.prod(geometry.shape) / (BATCH_SIZE * math.prod(geometry.crop))
    return int(np.clip(round(steps, -2), *budget.warmup_iters))
