"""Decoding masks: from what a file stores to class ids."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ..core import IGNORE
from ..errors import InputError, some
from .images import Raster, read_raster, upright

Key = int | tuple[int, int, int]
"""What marks a class in a mask: a value, or an RGB colour."""


def class_counts(labels: np.ndarray, largest: int = IGNORE) -> np.ndarray:
    """How often each value from 0 to `largest` occurs."""
    counts = np.zeros(largest + 1, np.int64)
    # In blocks, because bincount widens its input to 64 bits.
    for block in np.array_split(labels.ravel(), labels.size // 2**22 + 1):
        counts += np.bincount(block, minlength=largest + 1)
    return counts


class Mask:
    """A mask file as `codes` (H×W) that index its distinct values, before any class table.

    The same picture can be saved in several ways, so a file has one or more `readings`, most
    likely first. Each gives the key of every code in `present`.
    """

    def __init__(self, raster: Raster, path: str | Path) -> None:
        self.path = path
        pixels = upright(raster.pixels, raster.orientation)
        if pixels.shape[2] > 4 or (pixels.dtype.kind == "f" and (pixels % 1 != 0).any()):
            raise InputError(f"{path}: is not a mask. Save one whole number or colour per pixel.")
        if pixels.shape[2] >= 3 and (pixels[..., 1:3] != pixels[..., :1]).any():
            self._take_colours(pixels)
        else:
            self._take_values(pixels[..., 0], raster.palette)

    @classmethod
    def read(cls, path: str | Path) -> Mask:
        return cls(read_raster(path), path)

    def _index(self, numbers: np.ndarray, largest: int | None) -> list[int]:
        """Set `codes`, `present` and `counts`, and return the distinct numbers."""
        if largest is None:
            distinct, codes = np.unique(numbers, return_inverse=True)
            self.codes, self.present = codes, np.arange(len(distinct))
            self.counts = np.bincount(codes.ravel())
            return [int(number) for number in distinct]
        counts = class_counts(numbers, largest)
        self.codes, self.present = numbers, counts.nonzero()[0]
        self.counts = counts[self.present]
        return [int(number) for number in self.present]

    def _take_colours(self, pixels: np.ndarray) -> None:
        if pixels.dtype == np.uint16 and not (pixels[..., :3] % 257).any():
            pixels = pixels // 257
        if pixels[..., :3].max() > 255 or pixels.min() < 0:
            raise InputError(f"{self.path}: its colours are not 8-bit. Save it as 8-bit RGB.")
        red, green, blue = (pixels[..., band].astype(np.int32) for band in range(3))
        packed = self._index(red << 16 | green << 8 | blue, 2**24 - 1 if red.size > 2**21 else None)
        self.readings: list[list[Key]] = [[(n >> 16, n >> 8 & 255, n & 255) for n in packed]]

    def _take_values(self, values: np.ndarray, palette: np.ndarray | None) -> None:
        one_bit = values.dtype == bool
        values = values.astype(np.uint8) if one_bit else values
        small = values.dtype.kind == "u" and values.itemsize <= 2
        numbers = self._index(values, 256**values.itemsize - 1 if small else None)
        shown = [(r, g, b) for r, g, b in palette[numbers].tolist()] if palette is not None else []
        if any(len(set(colour)) > 1 for colour in shown):
            self.readings = [[*numbers], [*shown]]
            return
        greys = [colour[0] for colour in shown]
        if one_bit or (greys and set(greys) <= {0, 255} and max(numbers) <= 1):
            levels = greys or [255 * n for n in numbers]
            values_read = [[level // 255 for level in levels], levels]
        elif greys:
            # A grey palette is a grey image that an optimiser has indexed, in an order of its own.
            values_read = [greys, numbers] if len(set(greys)) == len(greys) else [numbers]
        elif values.dtype == np.uint16 and not any(n % 257 for n in numbers):
            values_read = [numbers, [n // 257 for n in numbers]]
        else:
            values_read = [numbers]
        as_colours: list[list[Key]] = [[(n, n, n) for n in reading] for reading in values_read]
        self.readings = [*([*reading] for reading in values_read), *as_colours]


class LabelEncoding:
    """A table from what masks store to class ids.

    Args:
        pairs: (value or RGB colour, class id), with the id 255 for pixels to ignore.
    """

    def __init__(self, pairs: Iterable[Sequence[object]]) -> None:
        self.ids: dict[Key, int] = {
            tuple(key) if isinstance(key, Sequence) else key: class_id  # type: ignore[misc]
            for key, class_id in pairs
        }

    @classmethod
    def identity(cls, num_classes: int) -> LabelEncoding:
        return cls((value, value) for value in [*range(num_classes), IGNORE])

    def class_ids(self, mask: Mask) -> list[int]:
        """The class of each code present in `mask`, by the first reading that the table covers."""
        unknown = []
        for reading in mask.readings:
            unknown.append([key for key in reading if key not in self.ids])
            if not unknown[-1]:
                return [self.ids[key] for key in reading]
        fewest = min(unknown, key=len)
        raise InputError(
            f"{mask.path}: holds {some(fewest)}, which the class table lacks. Add "
            "a row for each (named ignore, to skip its pixels); if the file was saved as JPEG or "
            "resized smoothly, save it again from the original."
        )

    def decode(self, mask: Mask) -> np.ndarray:
        """H×W uint8 class ids."""
        lookup = np.full(mask.present[-1] + 1, IGNORE, np.uint8)
        lookup[mask.present] = self.class_ids(mask)
        return lookup[mask.codes]


def align(
    labels: np.ndarray, shape: Sequence[int], orientation: int, path: str | Path
) -> np.ndarray:
    """Fit a mask to its upright image, whose file had this EXIF `orientation`.

    A mask is taken to be drawn on the image as viewers show it, unless only the stored shape fits.
    """
    if labels.shape == tuple(shape):
        return labels
    turned = upright(labels, orientation)
    if turned.shape != tuple(shape):
        raise InputError(
            f"{path}: is {labels.shape[1]}×{labels.shape[0]}, but its image is "
            f"{shape[1]}×{shape[0]}. Save both at the same size."
        )
    return np.ascontiguousarray(turned)
