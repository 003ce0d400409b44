"""Measuring a sample of a folder's images and masks."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..datasets.class_table import ClassTable
from ..datasets.domains import evenly_spaced
from ..datasets.images import ImageFormat, Raster, read_raster, upright
from ..datasets.labels import LabelEncoding, Mask, class_counts
from ..errors import InputError
from ..parallel import in_threads

_SAMPLE_BYTES = 2**27


def _sample(paths: Sequence[str]) -> list[str]:
    most = min(32, _SAMPLE_BYTES // (os.path.getsize(paths[0]) + 1) + 2)
    return [paths[index] for index in evenly_spaced(len(paths), most)]


class _Glance(NamedTuple):
    path: str
    shape: tuple[int, ...]
    bands: int
    sparse: Raster


def _glance(path: str) -> _Glance:
    raster = read_raster(path)
    pixels = upright(raster.pixels, raster.orientation)
    step = max(1, max(pixels.shape[:2]) // 256)
    sparse, bands = pixels[::step, ::step].copy(), pixels.shape[2]
    # TIFF writers call any second or fourth band alpha, so only its content tells.
    is_extra = _is_tiff(path) and len(np.unique(sparse[..., -1])) > 2
    bands = bands if bands > 4 or (bands in {2, 4} and is_extra) else 3
    return _Glance(path, pixels.shape[:2], bands, Raster(sparse, 1, raster.palette))


def _is_tiff(path: str) -> bool:
    return path.lower().endswith((".tif", ".tiff"))


def _levels(deep: list[np.ndarray]) -> dict[str, float]:
    """The values that count as black and white in files deeper than 8 bits."""
    values = np.concatenate([pixels.ravel() for pixels in deep])
    if values.dtype == np.uint16 and not (values % 257).any():
        return {"white": 65535}
    # Quantiles, because hot pixels and no-data markers would squeeze the rest into a few levels.
    usable = values[np.isfinite(values) & (np.abs(values) < 1e30)]
    low, high = map(float, np.quantile(usable if usable.size else [0, 1], [0.001, 0.999]))
    if low < 0 or low > high / 2:
        return {"black": low, "white": max(high, low + 1e-6)}
    if values.dtype.kind == "f" and high <= 1:
        return {"white": 1}
    return {"white": 2 ** int(np.ceil(high)).bit_length() - 1 or 1}


@dataclass
class Images:
    """What a sample of one folder's images is like.

    Attributes:
        shape: the median (height, width).
        image_format: the arguments of `ImageFormat` that differ from its defaults.
        pixels: P×bands, as the model would be given them.
        is_tiled: whether they look like cuts from a larger raster, and not like whole views.
    """

    count: int
    shape: tuple[int, int]
    image_format: dict[str, Any]
    pixels: np.ndarray
    is_tiled: bool

    @classmethod
    def survey(cls, paths: Sequence[str]) -> Images:
        glances = [*in_threads(_glance, _sample(paths))]
        bands = max((glance.bands for glance in glances), key=lambda count: count != 3)
        deep = [g.sparse.pixels for g in glances if g.sparse.pixels.dtype not in (np.uint8, bool)]
        settings = ({"bands": bands} if bands != 3 else {}) | (_levels(deep) if deep else {})
        read = ImageFormat(**settings).convert  # type: ignore[arg-type]
        pixels = np.concatenate([read(g.sparse, g.path).reshape(-1, bands) for g in glances])
        height, width = (int(n) for n in np.median([glance.shape for glance in glances], axis=0))
        is_tiled = height == width or all(_is_tiff(glance.path) for glance in glances)
        return cls(len(paths), (height, width), settings, pixels, is_tiled)

    @property
    def bands(self) -> int:
        return int(self.pixels.shape[1])

    @property
    def is_photo_like(self) -> bool:
        """Whether ImageNet's normalisation suits them."""
        return self.bands == 3 and (not self.image_format or self.pixels.mean() > 32)


def class_widths(masks: Sequence[str], table: ClassTable) -> np.ndarray:
    """Each class's mean width in pixels, as twice its area over its outline. NaN if unseen."""
    encoding, count = LabelEncoding(table.ids.items()), len(table.classes)

    def measure(path: str) -> np.ndarray:
        labels = encoding.decode(Mask.read(path))
        outline = np.zeros(256, np.int64)
        for one, other in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
            differs = one != other
            outline += class_counts(one[differs]) + class_counts(other[differs])
        return np.stack([class_counts(labels), outline])[:, :count]

    area, outline = sum(in_threads(measure, _sample(masks)))  # type: ignore[misc]
    if not area.any():
        raise InputError(f"{masks[0]} and the other masks are all ignored. Check the class table.")
    # Counting steps along the axes makes an outline 4/π too long on average.
    return np.where(area > 0, 8 / np.pi * area / np.maximum(outline, 1), np.nan)
