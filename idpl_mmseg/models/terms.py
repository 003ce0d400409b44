"""The terms of a step's objective. A method is a choice of these, under `model.uda`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..core import IGNORE
from ..core.confidence import entropy
from ..core.losses import dice_loss, divergence_from_uniform, masked_mean, soft_cross_entropy
from ..datasets import DomainPair
from ..errors import check_choice, check_number
from .head_losses import supervised_loss
from .step import Step, View


class Term(nn.Module):
    """One weighted loss. `forward` returns it, or a dict of `loss*` entries and diagnostics.

    Subclasses say what they need, and the loop provides just that.

    Args:
        weight: 0 switches the term off.
        phases: when it applies, of "source", "align" (the warm-up's two parts) and "round".
    """

    default_phases: ClassVar[Sequence[str]] = ("round",)
    domains: Sequence[str] = ("target",)
    needs_pseudo_labels = False
    needs_split = False
    needs_teacher = False

    def __init__(self, weight: float = 1.0, phases: Sequence[str] | None = None) -> None:
        super().__init__()
        check_number(f"{type(self).__name__}'s weight", weight)
        self.weight, self.phases = weight, self.default_phases if phases is None else phases
        for phase in self.phases:
            check_choice(f"{type(self).__name__}'s phase", phase, ("source", "align", "round"))

    def build(self, probe: View) -> None:
        """Create layers whose size depends on the segmentor. `probe` is a dry forward pass."""

    def prepare(self, data: DomainPair) -> None:
        """Look at the data before training."""

    def views(self, step: Step) -> list[View]:
        """The views that `forward` will read. The segmentor looks at all terms' views at once."""
        return [step.views[domain] for domain in self.domains]

    def forward(self, step: Step) -> Tensor | dict[str, Tensor]:
        raise NotImplementedError


@MODELS.register_module()
class SourceLoss(Term):
    """The heads' losses on source crops.

    Args:
        balance: weight each class by its source frequency to the power −`balance`.
    """

    default_phases = ("source", "align", "round")
    domains = ("source",)
    class_weight: Tensor

    def __init__(self, balance: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_number("SourceLoss's balance", balance, 0, 1)
        self.balance = balance

    def build(self, probe: View) -> None:
        configured = probe.model.class_weight
        self._configured = torch.ones(probe.logits.shape[1]) if configured is None else configured
        self.register_buffer("class_weight", self._configured.clone(), persistent=False)

    def prepare(self, data: DomainPair) -> None:
        if self.balance:
            # The floor keeps a class of a few stray pixels from taking over the loss.
            frequency = data.source_frequency.clamp(min=1e-3)
            self.class_weight.copy_(self._configured * frequency**-self.balance)

    def forward(self, step: Step) -> Tensor:
        return self.weight * supervised_loss(step.source, self.class_weight)


@MODELS.register_module()
class PseudoLabelLoss(Term):
    """The heads' losses on the round's pseudo labels, never weighted by class.

    Args:
        easy_only: leave the hard subdomain's crops unlabelled (IntraDA).
    """

    needs_pseudo_labels = True

    def __init__(self, easy_only: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.needs_split = easy_only

    def forward(self, step: Step) -> Tensor:
        view = step.target
        if self.needs_split and step.is_split:
            easy, hard = view.labels.chunk(2)
            view = replace(view, labels=torch.cat([easy, torch.full_like(hard, IGNORE)]))
        return self.weight * supervised_loss(view)


@MODELS.register_module()
class OverlapLoss(Term):
    """The Dice loss, in which a small class counts as much as a large one.

    Unlike a class weight, it charges a class for its false pixels as much as for its missed ones.

    Args:
        domain: "source", or "target" for the round's pseudo labels.
    """

    def __init__(self, domain: str = "source", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("OverlapLoss's domain", domain, ("source", "target"))
        self.domains, self.needs_pseudo_labels = (domain,), domain == "target"

    def forward(self, step: Step) -> Tensor:
        (view,) = self.views(step)
        return self.weight * dice_loss(view.log_probs, view.labels)


@MODELS.register_module()
class KeptSmoothingLoss(Term):
    """KL(uniform ‖ p) on pixels with a pseudo label, against overconfidence (IAST)."""

    needs_pseudo_labels = True

    def forward(self, step: Step) -> Tensor:
        target = step.target
        return self.weight * divergence_from_uniform(
            target.log_probs, target.valid & ~target.ignored
        )


@MODELS.register_module()
class IgnoredEntropyLoss(Term):
    """Entropy on pixels without a pseudo label, which sharpens them (IAST)."""

    needs_pseudo_labels = True

    def forward(self, step: Step) -> Tensor:
        return self.weight * masked_mean(entropy(step.target.log_probs), step.target.ignored)


@MODELS.register_module()
class AnchorLoss(Term):
    """Cross-entropy with the teacher's soft prediction, on pixels without a pseudo label.

    Thin classes lie mostly in those pixels, where nothing else holds them in place.
    """

    needs_pseudo_labels = True
    needs_teacher = True

    def forward(self, step: Step) -> Tensor:
        with torch.no_grad():
            probs = step.teacher.full_logits.softmax(1)
        return self.weight * soft_cross_entropy(step.target.log_probs, probs, step.target.ignored)
