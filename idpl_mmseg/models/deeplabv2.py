"""The DeepLabV2 head (Chen et al., TPAMI 2018), which MMSeg lacks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class DeepLabV2Head(BaseDecodeHead):
    """The sum of one atrous 3×3 classifier per dilation."""

    def __init__(self, dilations: Sequence[int] = (6, 12, 18, 24), **kwargs: Any) -> None:
        init_cfg = {"type": "Normal", "layer": "Conv2d", "std": 0.01}
        super().__init__(**{"channels": 1, "dropout_ratio": 0, "init_cfg": init_cfg} | kwargs)
        del self.conv_seg
        self.branches = nn.ModuleList(
            nn.Conv2d(self.in_channels, self.out_channels, 3, padding=rate, dilation=rate)
            for rate in dilations
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        features = self._transform_inputs(inputs)
        return torch.stack([branch(features) for branch in self.branches]).sum(0)
