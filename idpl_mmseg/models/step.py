"""What the loss terms of one training step share. Everything is computed once, on first use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from mmseg.models import EncoderDecoder
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn
from torch.nn import functional as F

from ..core import IGNORE
from ..core.confidence import class_logits
from ..core.resampling import enlarge


def is_plain(head: Any) -> bool:
    """Whether a head's `forward` gives the logits that its configured losses judge."""
    hooks = ("loss", "loss_by_feat", "predict")
    inherited = all(getattr(type(head), name) is getattr(BaseDecodeHead, name) for name in hooks)
    return inherited and head.sampler is None


@dataclass(eq=False)
class View:
    """A segmentor's view of N crops.

    Attributes:
        images: N×bands×H×W on a 0–255 scale, before colour jitter.
        labels: N×H×W, IGNORE where there is no label.
        valid: N×H×W, False on padding.
        features: what the heads read, once the segmentor has looked.
        weights: N×H×W factors on the pixels' losses, if they differ.
    """

    model: EncoderDecoder
    images: Tensor
    labels: Tensor
    valid: Tensor
    features: Sequence[Tensor] = ()
    weights: Tensor | None = None

    @cached_property
    def logits(self) -> Tensor:
        """The decode head's N×C×h×w logits in float32, at its own resolution."""
        head = self.model.decode_head
        if is_plain(head):
            logits = head(self.features)
        else:
            metas = [{"img_shape": self.labels.shape[1:]}]
            logits = head.predict(self.features, metas, self.model.test_cfg)
        return class_logits(logits.float())

    @cached_property
    def full_logits(self) -> Tensor:
        return self.enlarge(self.logits, self.model.align_corners)

    @cached_property
    def log_probs(self) -> Tensor:
        """N×C×H×W."""
        return self.full_logits.log_softmax(1)

    @cached_property
    def ignored(self) -> Tensor:
        """N×H×W: pixels of the image that have no label."""
        return (self.labels == IGNORE) & self.valid

    def enlarge(self, logits: Tensor, align_corners: bool) -> Tensor:
        return enlarge(logits, self.labels.shape[1:], align_corners)

    def best_guess(self) -> Tensor:
        """N×H×W: the label where there is one, and the predicted class elsewhere."""
        predicted = self.logits.detach().argmax(1, keepdim=True).float()
        predicted = F.interpolate(predicted, self.labels.shape[1:], mode="nearest-exact")
        return torch.where(self.labels == IGNORE, predicted[:, 0].long(), self.labels)


@dataclass
class Step:
    """The segmentor's views of a batch, by domain.

    If `is_split`, the first half of the target's crops is easy and the second hard. `own` holds
    the views that terms have made for themselves.
    """

    model: Any
    views: dict[str, View]
    is_split: bool
    own: dict[nn.Module, View] = field(default_factory=dict)

    @property
    def source(self) -> View:
        return self.views["source"]

    @property
    def target(self) -> View:
        return self.views["target"]

    @cached_property
    @torch.no_grad()
    def teacher(self) -> View:
        """The averaged teacher's view of the target crops, without colour jitter."""
        teacher, target = self.model.uda.teacher.segmentor, self.target
        features = teacher.extract_feat(self.model.normalise(target.images, target.valid))
        return View(teacher, target.images, target.labels, target.valid, features)
