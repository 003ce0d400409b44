"""Self-training on target crops that are made harder first."""

from __future__ import annotations

from typing import Any

import torch
from mmengine.dist import all_reduce
from mmseg.registry import MODELS
from torch import Tensor

from ..core import IGNORE
from ..core.mixing import half_of_the_classes, visible_blocks
from ..datasets import DomainPair
from ..errors import InputError, check_choice, check_count, check_number
from .head_losses import supervised_loss
from .step import Step, View
from .terms import Term


@MODELS.register_module()
class ConsistencyLoss(Term):
    """The heads' losses on target crops with source classes pasted in, or with blocks hidden.

    Args:
        labels: "round" for the round's pseudo labels. "teacher" for the averaged teacher's top
            class at every pixel, weighted by the share of pixels that reach `threshold`.
        mix: paste half of a source crop's classes on each target crop (ClassMix).
        hidden: the share of blocks to hide (MIC).
        block: their side, in pixels.
        rebalance: how far the teacher's probabilities are pulled towards the source's class
            frequencies, from 0 to 1 (distribution alignment, Berthelot et al., ICLR 2020).
    """

    frequency: Tensor
    excess: Tensor
    """A running mean of each class's share of the teacher's prediction, over its frequency."""

    def __init__(
        self,
        labels: str = "teacher",
        mix: bool = False,
        hidden: float = 0.0,
        block: int = 32,
        threshold: float = 0.968,
        rebalance: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice("ConsistencyLoss's labels", labels, ("teacher", "round"))
        check_number("ConsistencyLoss's hidden", hidden, 0, 1)
        check_count("ConsistencyLoss's block", block, 1)
        check_number("ConsistencyLoss's threshold", threshold, 0, 1)
        check_number("ConsistencyLoss's rebalance", rebalance, 0, 1 if labels == "teacher" else 0)
        self.mix, self.hidden, self.block, self.threshold = mix, hidden, block, threshold
        self.needs_teacher, self.needs_pseudo_labels = labels == "teacher", labels == "round"
        self.rebalance = rebalance
        self.domains = ("source", "target") if mix or rebalance else ("target",)

    def build(self, probe: View) -> None:
        if self.rebalance:
            ones = torch.ones(probe.logits.shape[1])
            self.register_buffer("frequency", ones / len(ones), persistent=False)
            self.register_buffer("excess", ones)

    def prepare(self, data: DomainPair) -> None:
        if self.rebalance:
            self.frequency.copy_(data.source_frequency)

    def _rebalanced(self, logits: Tensor, valid: Tensor) -> Tensor:
        share = (logits.softmax(1) * valid[:, None]).sum((0, 2, 3)) / valid.sum().clamp(min=1)
        all_reduce(share, "mean")
        damping = (1e-3 - self.frequency).clamp(min=0)  # a ratio of tiny shares says little
        self.excess.lerp_((share + damping) / (self.frequency + damping), 0.05)
        # Bounded, because a class may truly be rarer in the target, or absent.
        return logits - self.rebalance * self.excess.clamp(0.25, 4).log().view(-1, 1, 1)

    @torch.no_grad()
    def views(self, step: Step) -> list[View]:
        target = step.target
        view = View(step.model, target.images, target.labels, target.valid)
        if self.needs_teacher:
            logits = step.teacher.full_logits
            logits = self._rebalanced(logits, target.valid) if self.rebalance else logits
            confidence, classes = logits.softmax(1).movedim(1, -1).max(-1)
            confident = (confidence >= self.threshold) & target.valid
            view.labels = classes.where(target.valid, IGNORE)
            view.weights = (confident.sum() / target.valid.sum()).expand_as(classes)
        if self.mix:
            _paste(step.source, view)
        if self.hidden:
            # The segmentor blanks what is not valid. The labels there stay.
            view.valid = view.valid & visible_blocks(view.valid, self.hidden, self.block)
        step.own[self] = view
        return [view]

    def forward(self, step: Step) -> Tensor:
        return self.weight * supervised_loss(step.own[self])


def _paste(source: View, onto: View) -> None:
    if source.labels.shape[1:] != onto.labels.shape[1:]:
        raise InputError("ClassMix needs crops of one size. Set model.data_preprocessor.size.")
    # A split target batch is rounded up to an even count.
    donors = torch.arange(len(onto.labels), device=onto.labels.device) % len(source.labels)
    pasted = half_of_the_classes(source.labels[donors])
    onto.images = source.images[donors].where(pasted[:, None], onto.images)
    onto.labels = source.labels[donors].where(pasted, onto.labels)
    onto.valid = onto.valid | pasted
    if onto.weights is not None:
        onto.weights = onto.weights.where(~pasted, 1.0)
