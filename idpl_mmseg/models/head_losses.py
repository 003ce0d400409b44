"""The losses that a segmentor's heads are configured with, over labelled pixels only.

MMSeg's own path divides by all pixels, ignored ones too, so sparse pseudo labels would lose their
weight. It also waits for the device at every step.
"""

from __future__ import annotations

from typing import Any

import torch
from mmengine.structures import PixelData
from mmseg.models.losses import CrossEntropyLoss
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from ..core import IGNORE
from ..core.confidence import class_logits
from ..core.losses import cross_entropy
from .step import View, is_plain


def as_list(modules: nn.Module | None) -> list[Any]:
    return [*modules] if isinstance(modules, nn.ModuleList) else [modules] if modules else []


def _is_cross_entropy(loss: nn.Module, head: Any) -> bool:
    return type(loss) is CrossEntropyLoss and loss.use_sigmoid == (head.out_channels == 1)


def take_class_weights(head: Any, num_classes: int) -> Tensor | None:
    """Remove the class weights from a head's cross-entropy, and return them."""
    weights = None
    for loss in as_list(head.loss_decode):
        if _is_cross_entropy(loss, head) and loss.class_weight is not None:
            weights, loss.class_weight = Tensor([*loss.class_weight]), None
    if weights is not None and len(weights) == 1 < num_classes:
        return Tensor([1, float(weights)])  # a single logit's weight is that of its positives
    return weights


def _custom_head_loss(head: Any, view: View) -> Tensor:
    """A head with a `loss` of its own gets MMSeg's data samples, and is trusted with them."""
    samples = [SegDataSample(gt_sem_seg=PixelData(data=labels[None])) for labels in view.labels]
    losses = head.loss(view.features, samples, view.model.train_cfg)
    return torch.stack([value.mean() for name, value in losses.items() if "loss" in name]).sum()


def _loss_on_kept_pixels(loss: nn.Module, logits: Tensor, labels: Tensor) -> Tensor:
    """Dice and its kin take an ignored pixel for background, so they see a column of kept ones."""
    kept = labels != IGNORE
    column = logits.movedim(1, 0)[:, kept][None, ..., None]
    if not column.numel():
        return column.sum()
    value: Tensor = loss(column, labels[kept][None, :, None], ignore_index=IGNORE)
    return value.mean()


def _head_loss(head: Any, view: View, class_weight: Tensor | None) -> Tensor:
    if not is_plain(head):
        return _custom_head_loss(head, view)
    if head is view.model.decode_head:
        logits, log_probs = view.full_logits, view.log_probs
    else:
        logits = view.enlarge(class_logits(head(view.features).float()), head.align_corners)
        log_probs = logits.log_softmax(1)
    first, *others = (
        loss.loss_weight * cross_entropy(log_probs, view.labels, class_weight, view.weights)
        if _is_cross_entropy(loss, head)
        else _loss_on_kept_pixels(loss, logits[:, -head.out_channels :], view.labels)
        for loss in as_list(head.loss_decode)
    )
    return sum(others, first)


def heads_of(model: Any) -> list[Any]:
    return [model.decode_head, *as_list(getattr(model, "auxiliary_head", None))]


def supervised_loss(view: View, class_weight: Tensor | None = None) -> Tensor:
    """The sum over the decode head and any auxiliary heads, against the view's labels."""
    first, *others = (_head_loss(head, view, class_weight) for head in heads_of(view.model))
    return sum(others, first)
