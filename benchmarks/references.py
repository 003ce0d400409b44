"""What we are timed against: the published thresholding, and stock MMSeg."""

from __future__ import annotations

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.optim import OptimWrapper
from mmengine.structures import PixelData
from mmseg.apis import inference_model
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from PIL import Image

from idpl_mmseg.datasets import Crops
from idpl_mmseg.engine.precision import autocast


def label_with_numpy(logits: torch.Tensor, thresholds: np.ndarray) -> np.ndarray:
    """IAST's rule for one C×H×W prediction, as its paper states it. Updates `thresholds`."""
    probabilities = logits.softmax(0).numpy()
    classes, confidence = probabilities.argmax(0), probabilities.max(0)
    for c, old in enumerate(thresholds):
        if values := confidence[classes == c].astype(np.float16).tolist():
            local = np.percentile([old, *values], 100 * (1 - 0.2 * old**8))
            thresholds[c] = min(0.999, 0.9 * old + 0.1 * local)
    return np.where(confidence >= thresholds[classes], classes, 255)


def supervised_step(
    config: dict[str, Any],
    crops: Crops,
    count: int,
    device: torch.device,
    dtype: torch.dtype | None,
) -> Callable[[], object]:
    """MMSeg's `train_step` on `count` crops. A `dtype` also brings our layout and optimizer."""
    model = MODELS.build(ConfigDict(copy.deepcopy(config))).to(device)
    model.data_preprocessor.size = crops.labels.shape[1:]
    model.init_weights()
    model.train()
    if dtype:
        model.to(memory_format=torch.channels_last)
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = OptimWrapper(torch.optim.AdamW(learning, 1e-6, fused=True if dtype else None))
    rows = [row % len(crops.images) for row in range(count)]

    def step() -> object:
        masks = (PixelData(data=crops.labels[row, None].long()) for row in rows)
        data = {
            "inputs": [crops.images[row] for row in rows],
            "data_samples": [SegDataSample(gt_sem_seg=mask) for mask in masks],
        }
        with autocast(device, dtype or torch.float32):
            return model.train_step(data, optimizer)

    return step


def predict_in_a_loop(model: Any, images: Path, out: Path) -> None:
    out.mkdir(exist_ok=True)
    for path in sorted(images.rglob("*.png")):
        classes = inference_model(model, str(path)).pred_sem_seg.data[0]
        Image.fromarray(classes.byte().cpu().numpy()).save(out / path.name)
