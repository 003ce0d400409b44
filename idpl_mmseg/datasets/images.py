"""Decoding image files: any depth and number of bands, turned upright."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from ..errors import InputError, check_count, check_number

MAX_PIXELS = 150_000_000
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Raster(NamedTuple):
    """A file's pixels as stored: H×W×bands, colours in RGB order, and its EXIF orientation.

    With a `palette` (256×3), the single band holds indices into it. 1-bit files are boolean.
    """

    pixels: np.ndarray
    orientation: int = 1
    palette: np.ndarray | None = None


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turn stored pixels the way a viewer does for this EXIF orientation."""
    if orientation in {5, 6, 7, 8}:
        pixels = pixels.swapaxes(0, 1)
    down = -1 if orientation in {3, 4, 7, 8} else 1
    across = -1 if orientation in {2, 3, 6, 7} else 1
    return pixels[::down, ::across]


def viewable(image: np.ndarray) -> np.ndarray:
    """An image that `ImageFormat` has read, as 8-bit RGB. Of many bands, the first three show."""
    bands = image.shape[2]
    shown = image[..., ::-1] if bands == 3 else image[..., [0, 1, 2] if bands > 3 else [0, 0, 0]]
    return np.ascontiguousarray(shown.clip(0, 255), np.uint8)


def _check_size(path: Path, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{path}: {width}×{height} is over the limit of {MAX_PIXELS:,} pixels. Tile it."
        )


def _read_tiff(path: Path) -> Raster:
    import tifffile  # noqa: PLC0415  (only users with TIFFs pay for loading it)

    with tifffile.TiffFile(path) as tiff:
        page, series = tiff.pages.first, tiff.series[0]
        # Bands may be stored per pixel, as planes or as pages. Reduced copies are no part of it.
        axes = [series.axes.index(axis) for axis in "YX"]
        if series.axes == "QYX" and series.shape[2] < min(series.shape[:2]):
            axes = [0, 1]  # tifffile saves an H×W×bands array as H narrow pages
        _check_size(path, *(series.shape[axis] for axis in axes))
        pixels = np.moveaxis(series.asarray(), axes, [0, 1])
        pixels = pixels.reshape(*pixels.shape[:2], -1)
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "bu":
            pixels = ~pixels
        palette = None
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
            palette = (page.colormap.T >> 8).astype(np.uint8)
        return Raster(pixels, int(page.tags.valueof("Orientation", 1)), palette)


def _read_with_opencv(path: Path) -> np.ndarray:
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise OSError("its 16-bit data is damaged")
    return pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def _read_with_pillow(path: Path) -> Raster:
    with Image.open(path) as image:
        _check_size(path, image.height, image.width)
        palette = None
        if _is_deep(image):
            pixels = _read_with_opencv(path)
        elif image.mode == "P":
            pixels, palette = np.asarray(image), np.zeros((256, 3), np.uint8)
            colours = np.reshape(image.getpalette() or [], (-1, 3))
            palette[: len(colours)] = colours
        elif image.mode == "1":
            pixels = np.asarray(image.convert("L")) > 0
        else:
            plain = image.mode in {"L", "LA", "RGB", "RGBA"}
            pixels = np.asarray(image if plain else image.convert("RGB"))
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return Raster(np.atleast_3d(pixels), orientation, palette)


def _is_deep(image: Image.Image) -> bool:
    """Pillow cuts 16-bit colour down to 8 bits without a word, so OpenCV has to decode these."""
    arguments = image.tile[0].args if getattr(image, "tile", None) else None  # type: ignore[attr-defined]
    if image.format == "PPM" and isinstance(arguments, tuple) and isinstance(arguments[-1], int):
        return arguments[-1] > 255
    return ";16B" in str(arguments)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each decoder has errors of its own
        raise InputError(f"{path}: unreadable ({error}). Replace or remove it.") from error


def read_raster(path: str | Path) -> Raster:
    path = Path(path)
    with _naming(path):
        with path.open("rb") as file:
            is_tiff = file.read(4) in _TIFF_STARTS
        return _read_tiff(path) if is_tiff else _read_with_pillow(path)


@dataclass(frozen=True)
class ImageFormat:
    """How one domain's files become what a model sees.

    Args:
        bands: 3 reads grey, RGB and RGBA files as BGR, like MMSeg. Any other number takes that
            many bands in the file's order.
        white: the value that counts as 255 in files deeper than 8 bits. Without it, they must be
            16-bit and use more than the lowest 12.
        black: the value that counts as 0 there.
    """

    bands: int = 3
    white: float | None = None
    black: float = 0

    def __post_init__(self) -> None:
        check_count("image_format.bands", self.bands, 1)
        check_number("image_format.white - black", self.span, 1e-30)

    @property
    def span(self) -> float:
        return (65535 if self.white is None else self.white) - self.black

    def read(self, path: str | Path) -> tuple[np.ndarray, int]:
        """The upright H×W×bands image on a 0–255 scale, and the orientation that was applied."""
        raster = read_raster(path)
        return self.convert(raster, path), raster.orientation

    def convert(self, raster: Raster, path: str | Path) -> np.ndarray:
        pixels = raster.pixels if raster.palette is None else raster.palette[raster.pixels[..., 0]]
        found = pixels.shape[2]
        if self.bands == 3 and found <= 4:
            # Band by band is several times faster than copying a reversed view.
            pixels = np.dstack(
                [pixels[..., band] for band in ((2, 1, 0) if found > 2 else [0] * 3)]
            )
        elif found != self.bands:
            raise InputError(
                f"{path}: has {found} bands, and the model takes {self.bands}. "
                "Save all images with the same bands."
            )
        pixels = upright(pixels, raster.orientation)
        if pixels.dtype == bool:
            pixels = pixels * np.uint8(255)
        elif pixels.dtype != np.uint8:
            if self.white is None and (pixels.dtype != np.uint16 or 0 < pixels.max() < 4096):
                raise InputError(
                    f"{path}: holds {pixels.dtype} values up to {pixels.max():g}, and which counts "
                    "as white is not known. Give 8-bit data, or train with image_format.white."
                )
            # Float rasters mark missing data as NaN.
            pixels = np.nan_to_num(pixels.astype(np.float32), False, *[self.black] * 3)
            pixels -= self.black
            pixels /= self.span / 255
        return np.ascontiguousarray(pixels)
