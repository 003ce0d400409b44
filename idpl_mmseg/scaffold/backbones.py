"""The segmentor and optimizer that `init` writes for each backbone, or for a given model."""

from __future__ import annotations

import copy
import re
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from ..engine.config import shipped
from ..errors import InputError
from ..models import TimmBackbone

NAMES = "resnet18/34/50/101/152, mit-b0 to mit-b5, dinov2-small/base/large or timm:<name>"
# Blocks per stage, and the hash in the name of MMSeg's ImageNet weights.
_MIT = {
    "0": ([2, 2, 2, 2], "7e0fe6dd"),
    "1": ([2, 2, 2, 2], "02e5a6a1"),
    "2": ([3, 4, 6, 3], "66e8bf70"),
    "3": ([3, 4, 18, 3], "13b1141c"),
    "4": ([3, 8, 27, 3], "d588d980"),
    "5": ([3, 6, 40, 3], "658746d9"),
}
_MIT_URL = (
    "https://download.openmmlab.com/mmsegmentation/v0.5/pretrain/segformer/mit_b{}_20220624-{}.pth"
)


@dataclass
class Design:
    """A segmentor's config, with the `optim_wrapper` and `train_cfg` settings that suit it.

    Attributes:
        likes_crop_size: whether it should be tested on windows near its training crops' size.
    """

    model: dict[str, Any]
    optim_wrapper: dict[str, Any]
    train_cfg: dict[str, Any] = field(default_factory=dict)
    likes_crop_size: bool = False


def _adamw(head: float, backbone: float, **custom_keys: float) -> dict[str, Any]:
    wrapper: dict[str, Any] = shipped("_base_/schedules/light.py")["optim_wrapper"]
    wrapper["optimizer"]["lr"] = head
    rates = {"backbone.": backbone, **custom_keys}
    factors = {key: {"lr_mult": float(f"{rate / head:.3g}")} for key, rate in rates.items()}
    return wrapper | {"paramwise_cfg": {"custom_keys": factors}}


def _light(backbone: dict[str, Any] | None = None) -> dict[str, Any]:
    model: dict[str, Any] = shipped("_base_/models/fpn_r18.py")["model"]
    return model | ({"backbone": backbone} if backbone else {})


def _resnet(depth: int) -> Design:
    model = _light()
    model["backbone"]["depth"] = depth
    if depth < 50:
        return Design(model, shipped("_base_/schedules/light.py")["optim_wrapper"])
    model["neck"]["out_channels"] = model["decode_head"]["channels"] = 128
    return Design(model, _adamw(5e-4, 5e-5))


def _mit(size: str) -> Design:
    layers, digest = _MIT[size]
    model = _light({"type": "MixVisionTransformer", "embed_dims": 32 if size == "0" else 64})
    model["backbone"] |= {"num_layers": layers, "num_heads": [1, 2, 5, 8], "drop_path_rate": 0.1}
    head = {"type": "SegformerHead", "in_index": [0, 1, 2, 3], "channels": 256}
    model["decode_head"] = head | {"norm_cfg": {"type": "GN", "num_groups": 8}}
    del model["neck"]
    return Design(model | {"pretrained": _MIT_URL.format(size, digest)}, _adamw(6e-4, 6e-5))


def _timm(name: str) -> Design:
    config = {"model_name": name, "norm_eval": True}
    with torch.device("meta"):
        probe = TimmBackbone(**config)  # type: ignore[arg-type]
    strides = probe.model.feature_info.reduction()
    if len(set(strides)) == 1:
        return _vision_transformer(config, probe)
    model = _light({"type": "TimmBackbone", **config})
    model["neck"]["num_outs"] = len(strides)
    model["decode_head"] |= {"in_index": [*range(len(strides))], "feature_strides": strides}
    # Networks without batch normalisation are fine-tuned at lower rates.
    is_sturdy = any(isinstance(layer, nn.BatchNorm2d) for layer in probe.modules())
    return Design(model, _adamw(1e-3, 1e-4 if is_sturdy else 5e-5))


def _vision_transformer(config: dict[str, Any], probe: TimmBackbone) -> Design:
    tuned = shipped("idpl/camvid_day2dusk_dinov2_plus.py")["model"]
    dinov2 = _light() | {part: tuned[part] for part in ("backbone", "neck", "decode_head")}
    depth = len(probe.model.feature_info.info)
    taps = {"out_indices": [depth * quarter // 4 - 1 for quarter in (1, 2, 3, 4)]}
    dinov2["backbone"] |= config | taps
    del dinov2["backbone"]["train_from"]  # images unlike photographs need the early blocks to learn
    # Layer decay: the rate falls tenfold from the last block to the embeddings.
    blocks = {f"blocks.{i}.": 5e-5 * 0.1 ** (1 - (i + 1) / depth) for i in range(depth)}
    rates = {f"backbone.model.model.{key}": rate for key, rate in blocks.items()}
    return Design(dinov2, _adamw(1e-3, 5e-6, **rates), {"ramp": 0.1}, likes_crop_size=True)


def for_backbone(name: str) -> Design:
    if match := re.fullmatch(r"resnet(18|34|50|101|152)", name):
        return _resnet(int(match[1]))
    if match := re.fullmatch(r"mit-b([0-5])", name):
        return _mit(match[1])
    if match := re.fullmatch(r"dinov2-(small|base|large)", name):
        return _timm(f"vit_{match[1]}_patch14_dinov2.lvd142m")
    if name.startswith("timm:"):
        return _timm(name.removeprefix("timm:"))
    raise InputError(f"--backbone is {name}. Choose from {NAMES}.")


def for_config(config: dict[str, Any], origin: object, *, is_trained: bool) -> Design:
    """Wrap the model of an MMSeg config, with that config's optimizer if it has one."""
    model = copy.deepcopy(config.get("model") or {})
    if model.get("type") not in {"EncoderDecoder", "UDASegmentor"}:
        raise InputError(
            f"{origin}: describes {model.get('type', 'no model')}. Give the config of an "
            "EncoderDecoder with --model."
        )
    is_ours = (config.get("train_cfg") or {}).get("type") == "AdaptationLoop"
    wrapper = config.get("optim_wrapper") or _adamw(5e-4, 5e-5)
    dropped = ("loss_scale", "dtype", "accumulative_counts")
    wrapper = {k: v for k, v in wrapper.items() if k not in dropped} | {"type": "OptimWrapper"}
    # Its rates were for batches several times larger, and it has converged at far lower ones.
    gentle = {"round_rates": 0.05} if is_trained and not is_ours else {}
    return Design(model | {"type": "UDASegmentor"}, wrapper, gentle)
