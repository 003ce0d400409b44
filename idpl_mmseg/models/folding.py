"""Folding batch normalisation with fixed statistics into the convolution before it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any
from unittest.mock import patch

import torch
from mmcv.cnn import ConvModule
from mmseg.models.backbones.resnet import BasicBlock, Bottleneck, ResNet
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from .fast_conv import SmallMapConv2d


def _neighbours(module: Any) -> Iterator[tuple[Any, Any]]:
    """Pairs of layers where the second is known to read the first, and nothing else does."""
    is_resnet = type(module) in {ResNet, BasicBlock, Bottleneck}
    if type(module).forward is nn.Sequential.forward:
        yield from pairwise(module)
    elif isinstance(module, ConvModule) and module.order[:2] == ("conv", "norm"):
        yield module.conv, module.norm
    elif is_resnet and not getattr(module, "with_plugins", False):
        for number in "123":
            yield getattr(module, f"conv{number}", None), getattr(module, f"bn{number}", None)


def _foldable(model: nn.Module) -> list[tuple[Any, Any]]:
    return [
        (conv, norm)
        for module in model.modules()
        for conv, norm in _neighbours(module)
        if type(conv) in {nn.Conv2d, SmallMapConv2d}
        and type(norm) is nn.BatchNorm2d
        and norm.running_var is not None
    ]


@torch.no_grad()
def _fused(conv: Any, norm: Any) -> tuple[nn.Parameter, nn.Parameter]:
    statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
    return fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)


@contextmanager
def folded(model: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """For a spell of prediction, in which the weights stay as they are."""
    with ExitStack() as stack:
        for conv, norm in _foldable(model):
            weight, bias = (part.detach().to(dtype) for part in _fused(conv, norm))
            forward = partial(conv._conv_forward, weight=weight, bias=bias)
            stack.enter_context(patch.object(conv, "forward", forward))
            stack.enter_context(patch.object(norm, "forward", nn.Identity().forward))
        yield


def fold_for_good(model: nn.Module, dtype: torch.dtype) -> None:
    """For prediction only: fold once, and cast the weights once instead of at each call."""
    for conv, norm in _foldable(model):
        conv.weight, conv.bias = _fused(conv, norm)
        vars(conv).pop("forward", None)
        norm.forward = nn.Identity().forward
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.to(dtype)


class _Fold:
    """One pair's two forward passes. The convolution decides, and tells the norm."""

    def __init__(self, conv: Any, norm: Any) -> None:
        self.conv, self.norm, self.is_done = conv, norm, False

    def convolve(self, x: Tensor) -> Tensor:
        conv, norm = self.conv, self.norm
        # Scaling the weights pays only where they are far smaller than the output.
        positions = x[:, 0].numel() // (conv.stride[0] * conv.stride[1])
        pays = positions >= 4 * conv.weight[0].numel()
        self.is_done = pays and torch.is_grad_enabled() and not norm.training
        if not self.is_done:
            return type(conv).forward(conv, x)
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        shift = norm.bias.addcmul(norm.running_mean, scale, value=-1)
        folded: Tensor = conv._conv_forward(x, conv.weight * scale.view(-1, 1, 1, 1), shift)
        return folded

    def normalise(self, x: Tensor) -> Tensor:
        return x if self.is_done else nn.BatchNorm2d.forward(self.norm, x)


def fold_while_training(model: nn.Module) -> None:
    """Halves the activations that the backward pass keeps. The state and predictions stay."""
    for conv, norm in _foldable(model):
        if conv.bias is None and norm.affine:
            fold = _Fold(conv, norm)
            conv.forward, norm.forward = fold.convolve, fold.normalise
