"""Making a trained model cheaper to run, for prediction only."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmseg.models.backbones.resnet import BasicBlock, Bottleneck, ResNet
from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

from ..models.fast_conv import SmallMapConv2d


def _neighbours(module: Any) -> Iterator[tuple[Any, Any]]:
    """Pairs of layers where the second is known to read the first, and nothing else does."""
    if type(module).forward is nn.Sequential.forward:
        yield from pairwise(module)
    elif isinstance(module, ConvModule) and module.order[:2] == ("conv", "norm"):
        yield module.conv, module.norm
    elif type(module) in {ResNet, BasicBlock, Bottleneck} and not getattr(
        module, "with_plugins", 0
    ):
        for number in "123":
            yield getattr(module, f"conv{number}", None), getattr(module, f"bn{number}", None)


@torch.no_grad()
def make_lean(model: nn.Module, dtype: torch.dtype) -> None:
    """Fold batch norms into their convolutions, and cast those once instead of at each call."""
    for first, norm in [pair for module in model.modules() for pair in _neighbours(module)]:
        is_plain = type(first) in {nn.Conv2d, SmallMapConv2d}
        if is_plain and type(norm) is nn.BatchNorm2d and norm.running_var is not None:
            statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
            first.weight, first.bias = fuse_conv_bn_weights(first.weight, first.bias, *statistics)
            norm.forward = nn.Identity().forward
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.to(dtype)
