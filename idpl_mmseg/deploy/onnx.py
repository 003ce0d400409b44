"""Writing a segmentor as ONNX, and checking the file by running it with OpenCV."""

from __future__ import annotations

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from ..core.confidence import class_logits
from ..errors import InputError
from ..store.files import atomic
from .trained import Trained

_TOLERANCE = 1e-3


class _Whole(nn.Module):
    """From 1×bands×H×W pixels on a 0–255 scale, colours in RGB order, to 1×C×H×W logits."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> Tensor:
        as_loaded = image.flip(1) if image.shape[1] == 3 else image
        inputs = self.model.normalise(as_loaded).contiguous()
        return class_logits(self.model.encode_decode(inputs, [{"img_shape": image.shape[2:]}]))


def input_size(trained: Trained) -> tuple[int, int]:
    """The box that test images are fitted into, or else the sliding window, as (height, width)."""
    window = trained.segmentor["test_cfg"].get("crop_size") or (512, 512)
    boxes = [step["scale"] for step in trained.scaling if step.get("scale")]
    return (min(boxes[0][1], window[0] * 2), min(boxes[0][0], window[1] * 2)) if boxes else window


def write_onnx(model: Any, trained: Trained, path: Path) -> None:
    if not find_spec("onnxscript"):
        raise InputError("ONNX export needs onnxscript. Run: pip install onnxscript")
    whole = _Whole(model).eval()
    shape = (1, trained.segmentor["backbone"].get("in_channels", 3), *input_size(trained))
    traced, fresh = torch.rand(2, *shape, generator=torch.Generator().manual_seed(0)) * 255
    remedy = "config.py and model.pth are written, and need no ONNX."
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    try:
        logger.setLevel(logging.ERROR)
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            expected = whole(fresh).numpy()
            names: dict[str, Any] = {"input_names": ["image"], "output_names": ["logits"]}
            program: Any = torch.onnx.export(whole, (traced,), verbose=False, **names)
        content = program.model_proto.SerializeToString()
        network = cv2.dnn.readNetFromONNX(np.frombuffer(content, np.uint8))
        network.setInput(fresh.numpy())
        error = np.abs(network.forward() - expected).max() / np.abs(expected).max()
    except (RuntimeError, cv2.error) as cause:
        reason = str(cause).strip().partition("\n")[0]
        raise InputError(f"This model does not run as ONNX: {reason} {remedy}") from cause
    finally:
        logger.setLevel(level)
    if not error < _TOLERANCE:
        raise InputError(f"As ONNX, this model's logits are off by {error:.1%}. {remedy}")
    with atomic(path) as file:
        file.write(content)
