"""Generated data in the formats and sizes of the real sets, so that timing needs no download."""

from __future__ import annotations

import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from idpl_mmseg.datasets.benchmarks import CITYSCAPES_IDS
from idpl_mmseg.datasets.transforms import resize_labels
from idpl_mmseg.demo.scenes import render
from idpl_mmseg.parallel import in_threads
from idpl_mmseg.store.files import write_png

_DISTINCT = 8


def write_set(
    images: Path, labels: Path | None, count: int, size: tuple[int, int], ids: bool = False
) -> None:
    """`count` files named by the patterns, of (width, height) `size`. Most are hard links."""

    def path(pattern: Path, number: int) -> Path:
        return pattern.with_name(pattern.name.format(number))

    def write(number: int) -> None:
        image, truth = render("day", number)
        # With this much noise a PNG is as large as a photograph's, and as slow to decode.
        noise = np.random.default_rng(number).integers(0, 6, (size[1], size[0], 3), np.uint8)
        images.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(cv2.add(cv2.resize(image, size), noise)).save(path(images, number))
        if labels:
            stored = np.array(CITYSCAPES_IDS, np.uint8)[truth] if ids else truth
            write_png(path(labels, number), resize_labels(stored, size[::-1]))

    [*in_threads(write, range(min(count, _DISTINCT)))]
    for number in range(_DISTINCT, count):
        for pattern in filter(None, (images, labels)):
            os.link(path(pattern, number % _DISTINCT), path(pattern, number))


def camvid(root: Path, count: int, size: tuple[int, int] = (480, 360)) -> dict[str, str]:
    """Returns the options that point a CamVid config at the data."""
    write_set(root / "day/images/{:05}.png", root / "day/labels/{:05}.png", 64, size)
    write_set(root / "dusk/images/{:05}.png", None, count, size)
    return {"data_root": str(root)}


def gta5_and_cityscapes(root: Path, count: int) -> dict[str, str]:
    source, target = root / "gta5", root / "cityscapes"
    write_set(source / "images/{:05}.png", source / "labels/{:05}.png", count, (1914, 1052), True)
    write_set(target / "leftImg8bit/train/city/{:05}_leftImg8bit.png", None, count, (2048, 1024))
    return {"source_root": str(source), "target_root": str(target)}
