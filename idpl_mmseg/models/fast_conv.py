"""A faster way to train deep, narrow convolutions on a CPU.

oneDNN reorders a layer's weights and their gradient at every step. On a small feature map that
takes longer than the convolution, and a matrix product needs no reordering.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv_as_product(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: tuple[int, ...]
) -> Tensor:
    """A 3×3 convolution with a padding of 1."""
    height, width = x.shape[2:]
    padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
    shifts = [
        padded[:, top : top + height : stride[0], left : left + width : stride[1]]
        for top in range(3)
        for left in range(3)
    ]
    flat = weight.permute(0, 2, 3, 1).flatten(1)
    return F.linear(torch.cat(shifts, 3), flat, bias).permute(0, 3, 1, 2)


class SmallMapConv2d(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        positions = x[:, 0].numel() / (self.stride[0] * self.stride[1])
        is_small = positions <= self.out_channels
        if is_small and torch.is_grad_enabled() and x.is_cpu:
            return conv_as_product(x, self.weight, self.bias, self.stride)
        return super().forward(x)


class SlicingConv2d(nn.Conv2d):
    """A strided 1×1 layer. With under 8 channels last, oneDNN's AVX2 kernel corrupts the heap."""

    def forward(self, x: Tensor) -> Tensor:
        sliced = x[..., :: self.stride[0], :: self.stride[1]]
        return F.conv2d(sliced, self.weight, self.bias, groups=self.groups)


def speed_up_convolutions(model: nn.Module) -> None:
    """Change the layers in place. They keep their parameters, and predict as before."""
    for layer in model.modules():
        if type(layer) is nn.Conv2d:
            form = (layer.kernel_size, layer.padding, layer.dilation, layer.groups)
            if form == ((3, 3), (1, 1), (1, 1), 1) and layer.padding_mode == "zeros":
                layer.__class__ = SmallMapConv2d
            elif form[:2] == ((1, 1), (0, 0)) and layer.in_channels < 8 and max(layer.stride) > 1:
                layer.__class__ = SlicingConv2d
