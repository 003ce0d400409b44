"""Geometric augmentation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from ..errors import InputError, check_count, check_number

Scale = float | Sequence[int]


def scale_factor(shape: Sequence[int], scale: Scale) -> float:
    """A number is the factor itself. A pair is a box to fit into, as in mmcv's `keep_ratio`."""
    if isinstance(scale, Sequence):
        return min(max(scale) / max(shape), min(scale) / min(shape))
    return scale


def resize_labels(labels: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    if labels.shape == tuple(shape):
        return labels
    # Plain INTER_NEAREST is half a pixel off, which thin classes cannot afford.
    return cv2.resize(labels, (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)


@TRANSFORMS.register_module()
class RandomWindow(BaseTransform):
    """RandomResize, RandomCrop and RandomFlip in one, resizing only the window that is kept.

    It looks at no label, so it cannot leak one.

    Args:
        size: the crop's (height, width). A smaller image gives a smaller crop, padded later.
        scale: a factor, or a (width, height) box that the whole image is fitted into.
        zoom: the range of a further random factor.
        flip: the chance of a horizontal flip.
    """

    def __init__(
        self,
        size: Sequence[int],
        scale: Scale = 1.0,
        zoom: Sequence[float] = (1.0, 1.0),
        flip: float = 0.5,
    ) -> None:
        if np.shape(size) != (2,) or np.shape(zoom) != (2,) or np.shape(scale) not in {(), (2,)}:
            raise InputError("RandomWindow takes pairs as size and zoom, and one or two as scale.")
        check_count("RandomWindow's size", min(size), 1)
        check_number("RandomWindow's scale", np.min(scale), 1e-3)
        check_number("RandomWindow's zoom", zoom[0], 1e-3, zoom[1])
        check_number("RandomWindow's flip", flip, 0, 1)
        self.size, self.scale, self.zoom, self.flip = size, scale, zoom, flip

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        shape = results["img"].shape[:2]
        factor = scale_factor(shape, self.scale) * np.exp(np.random.uniform(*np.log(self.zoom)))
        window, size = [], []
        for length, wanted in zip(shape, self.size, strict=True):
            size.append(max(1, min(wanted, round(length * factor))))
            extent = max(1, min(length, round(size[-1] / factor)))
            start = np.random.randint(length - extent + 1)
            window.append(slice(start, start + extent))
        across = -1 if np.random.rand() < self.flip else 1

        image = cv2.resize(results["img"][*window], (size[1], size[0]))
        results["img"] = np.atleast_3d(image)[:, ::across]
        for key in results.get("seg_fields", []):
            results[key] = resize_labels(results[key][*window], size)[:, ::across]
        return results | {"img_shape": tuple(size)}
