"""Completing and checking a segmentor's config, so that what cannot work fails when built."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import revert_sync_batchnorm
from mmseg.registry import MODELS
from torch import Tensor

from ..core import MAX_CLASSES
from ..errors import InputError

IMAGENET = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375], "bgr_to_rgb": True}
PROBE_SIZE = (128, 128)


def blank_images(config: dict[str, Any]) -> Tensor:
    """Two blank crops for a dry forward pass."""
    size = config["data_preprocessor"].get("size") or PROBE_SIZE
    return torch.zeros(2, config["backbone"].get("in_channels", 3), *size)


def _widths(features: Sequence[Tensor]) -> list[int]:
    return [feature.shape[1] for feature in features]


def head_configs(config: dict[str, Any]) -> list[dict[str, Any]]:
    auxiliary = config.get("auxiliary_head") or []
    return [config["decode_head"], *(auxiliary if isinstance(auxiliary, list) else [auxiliary])]


@torch.no_grad()
def fill_in_channels(config: dict[str, Any]) -> None:
    """Find each `in_channels` that the neck or a head leaves out or sets to None."""
    neck = config.get("neck")
    neck_is_open = neck is not None and neck.get("in_channels", 0) is None
    open_heads = [head for head in head_configs(config) if head.get("in_channels") is None]
    if not neck_is_open and not open_heads:
        return

    def run(part: dict[str, Any], inputs: Any) -> Any:
        module = revert_sync_batchnorm(MODELS.build(copy.deepcopy(part)))
        module.eval()  # MMSeg's backbones return None from this
        return module(inputs)

    with torch.random.fork_rng(devices=[]):
        features = run(config["backbone"], blank_images(config))
        if neck is not None:
            if neck_is_open:
                neck["in_channels"] = _widths(features)
            features = run(neck, features)
    widths = _widths(features)
    for head in open_heads:
        index = head.get("in_index", -1)
        head["in_channels"] = (
            widths[index] if isinstance(index, int) else [widths[i] for i in index]
        )


def _check_head(head: dict[str, Any]) -> None:
    count, losses = head.get("num_classes"), head.get("loss_decode", [])
    if head.get("out_channels") == 1 and count != 2:
        raise InputError(f"A head has one logit for {count} classes. Remove its out_channels.")
    for loss in losses if isinstance(losses, list | tuple) else [losses]:
        weights = loss.get("class_weight")
        if isinstance(weights, list | tuple) and len(weights) not in {
            count,
            head.get("out_channels"),
        }:
            raise InputError(
                f"class_weight has {len(weights)} entries. Give {count}, or remove it."
            )


def complete(config: dict[str, Any]) -> dict[str, Any]:
    """A copy of an `EncoderDecoder`'s arguments, checked and with the gaps filled."""
    config = copy.deepcopy(config)
    head = config.get("decode_head")
    if "backbone" not in config or not isinstance(head, dict) or "num_stages" in config:
        raise InputError(
            "UDASegmentor wraps an EncoderDecoder: one backbone and one decode_head. "
            "Cascades (OCRNet, PointRend) are not supported."
        )
    if not 2 <= head.get("num_classes", 0) <= MAX_CLASSES:
        raise InputError(
            f"decode_head.num_classes is {head.get('num_classes')}. Use 2 to {MAX_CLASSES} "
            "classes, counting the background; a label PNG holds no more."
        )
    for each in head_configs(config):
        _check_head(each)
    preprocessor = config.get("data_preprocessor") or IMAGENET
    config["data_preprocessor"] = {"type": "SegDataPreProcessor", **preprocessor}
    config["test_cfg"] = config.get("test_cfg") or {"mode": "whole"}
    fill_in_channels(config)
    return config
