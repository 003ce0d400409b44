"""Segmenting single images with a trained model."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from torch import Tensor

from ..core.confidence import top_class
from ..datasets.images import ImageFormat, Raster
from ..engine.precision import autocast, choose_precision
from ..errors import InputError
from ..models.folding import fold_for_good
from ..models.inference import original_size_strips, padded
from .trained import Trained

PREDICTS_NAN = "the model predicts NaN. Try --precision float32."


class Segmentation(NamedTuple):
    """H×W uint8 class ids, and the top class's probability from 0 to 255, at the image's size."""

    classes: np.ndarray
    confidence: np.ndarray


class Predictor:
    """A trained model, ready to segment images. Call it with a path or an RGB array.

    Args:
        model: a work dir, an export folder or a checkpoint.
        device: by default, the GPU if there is one.
        precision: "auto" is bfloat16 where that is native. "float32" gives MMSeg's exact pixels.
    """

    def __init__(
        self, model: str | Path, device: str | None = None, precision: str = "auto"
    ) -> None:
        trained = Trained.read(model)
        try:
            self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"There is no device {device}. Give cpu, cuda or cuda:N.") from error
        self.dtype = choose_precision(precision, self.device, amp=False)
        self.model = trained.build().to(self.device, memory_format=torch.channels_last)
        self.classes, self.palette = trained.classes, trained.palette
        self.image_format = ImageFormat(**trained.image_format)
        with DefaultScope.overwrite_default_scope("mmseg"):
            self._scale = Compose(trained.scaling)
        fold_for_good(self.model, self.dtype)

    def __call__(self, image: str | Path | np.ndarray) -> Segmentation:
        if isinstance(image, np.ndarray):
            pixels = self.image_format.convert(Raster(np.atleast_3d(image)), "the array")
        else:
            pixels, _ = self.image_format.read(image)
        (result,) = self.segment([self.scaled(pixels)], pixels.shape[:2])
        if result is None:
            raise InputError(PREDICTS_NAN)
        return result

    def scaled(self, pixels: np.ndarray) -> Tensor:
        """A decoded image as bands×h×w, at the size that the model is tested at."""
        try:
            sample = self._scale({"img": pixels, "img_shape": pixels.shape[:2], "seg_fields": []})
        except cv2.error as error:
            raise InputError("too narrow to scale to the model's size. Crop it.") from error
        return torch.from_numpy(np.atleast_3d(sample["img"]).copy()).permute(2, 0, 1)

    @torch.inference_mode()
    def segment(self, images: list[Tensor], size: tuple[int, ...]) -> list[Segmentation | None]:
        """Segment `scaled` images of one original `size` at once. None stands for NaN."""
        inputs = padded(self.model, self.model.normalise(torch.stack(images).to(self.device)))
        maps, broken = torch.empty(len(images), 2, *size, dtype=torch.uint8), set()
        with autocast(self.device, self.dtype):
            top = 0
            for strip in original_size_strips(self.model, inputs, images[0].shape[1:], size):
                rows = slice(top, top := top + strip.shape[2])
                for index, logits in enumerate(strip):
                    classes, confidence = top_class(logits)
                    if not confidence.min() >= 0:
                        broken.add(index)
                    if self.model.out_channels == 1:
                        classes = self.model.decide(logits[None])[0]
                    maps[index, 0, rows] = classes
                    maps[index, 1, rows] = confidence.mul_(255).round_().byte()
        return [None if i in broken else Segmentation(*pair) for i, pair in enumerate(maps.numpy())]
