"""GTA5, SYNTHIA and Cityscapes, read exactly as downloaded."""

from __future__ import annotations

from typing import Any

import numpy as np
from mmseg.datasets import CityscapesDataset
from mmseg.registry import DATASETS

from ..core import IGNORE
from ..errors import InputError
from .folder import FolderDataset, Sample
from .images import read_raster
from .transforms import resize_labels

CITYSCAPES_CLASSES = CityscapesDataset.METAINFO["classes"]
# The stored id of each of the 19 classes, in the order above.
CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
SYNTHIA_IDS = (3, 4, 2, 21, 5, 7, 15, 9, 6, 16, 1, 10, 17, 8, 18, 19, 20, 12, 11)


class _StreetDataset(FolderDataset):
    """The 19 Cityscapes classes, stored as `IDS` in a file's first band. Other ids are ignored."""

    METAINFO = CityscapesDataset.METAINFO | {
        "hard_classes": (
            *("sidewalk", "wall", "fence", "pole", "traffic light", "traffic sign"),
            *("rider", "motorcycle", "bicycle"),
        )
    }
    IDS = CITYSCAPES_IDS

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        classes = self.metainfo["classes"]
        self._lookup = np.full(2**16, IGNORE, np.uint8)
        self._lookup[[self.IDS[CITYSCAPES_CLASSES.index(name)] for name in classes]] = range(
            len(classes)
        )

    def read_labels(self, path: str) -> np.ndarray:
        pixels = read_raster(path).pixels
        if pixels.shape[2] > 1 and pixels.dtype == np.uint8:
            raise InputError(f"{path}: holds colours, not ids. Use the labels as downloaded.")
        return self._lookup[pixels[..., 0]]


@DATASETS.register_module()
class CityscapesIdsDataset(_StreetDataset):
    """Cityscapes from `*_gtFine_labelIds.png`, which needs no conversion script."""

    def __init__(self, **kwargs: Any) -> None:
        suffixes = {"img_suffix": "_leftImg8bit.png", "seg_map_suffix": "_gtFine_labelIds.png"}
        super().__init__(**suffixes | kwargs)


@DATASETS.register_module()
class GTA5Dataset(_StreetDataset):
    """GTA5, whose labels are palette PNGs with Cityscapes ids as their indices."""

    def fit_labels(self, labels: np.ndarray, sample: Sample) -> np.ndarray:
        # 62 of the published masks have another size than their image.
        return resize_labels(labels, sample["ori_shape"])


@DATASETS.register_module()
class SynthiaDataset(_StreetDataset):
    """SYNTHIA-RAND-CITYSCAPES, whose labels are 16-bit RGB with the class in the red band."""

    IDS = SYNTHIA_IDS
