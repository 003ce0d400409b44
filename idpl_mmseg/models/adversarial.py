"""Loss terms that set a discriminator against the segmentor, in one backward pass."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor
from torch.func import functional_call

from ..core.adversarial import CRITERIA, Verdict, discriminator_loss, shared_heads
from ..errors import check_choice
from .discriminators import Discriminator, Evidence
from .step import Step, View
from .terms import Term


class _AdversarialLoss(Term):
    """`loss_discriminator` (L_D) moves only the discriminator, `loss_fool` (L_adv) only G.

    Args:
        discriminator: its config.
        criterion: "cross_entropy" or "least_squares".
        weight: that of L_adv. L_D always has weight 1.
    """

    discriminator: Discriminator

    def __init__(
        self, discriminator: Mapping[str, Any], criterion: str = "cross_entropy", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        check_choice(f"{type(self).__name__}'s criterion", criterion, CRITERIA)
        self.criterion = CRITERIA[criterion]
        self.discriminator = MODELS.build(dict(discriminator))

    def build(self, probe: View) -> None:
        self.discriminator.build(probe)

    def confront(self, reference: Evidence, other: Evidence) -> dict[str, Tensor]:
        """Teach the discriminator to tell the two apart, and make `other` pass for `reference`."""
        real, fake = (self.discriminator(*map(Tensor.detach, side)) for side in (reference, other))
        frozen = {name: value.detach() for name, value in self.discriminator.named_parameters()}
        fooling: Verdict = functional_call(self.discriminator, frozen, other)
        shared = shared_heads(real, fake)
        with torch.no_grad():
            correct = (
                real.per_head(real.logits > self._boundary)
                + fake.per_head(fake.logits <= self._boundary)
            ) / 2
        return {
            "loss_discriminator": discriminator_loss(real, fake, self.criterion),
            "loss_fool": self.weight * fooling.loss(1, shared, self.criterion),
            "aligned": shared.float(),
            "correct": correct * shared,
        }

    @property
    def _boundary(self) -> float:
        return 0.5 if self.criterion is CRITERIA["least_squares"] else 0.0


@MODELS.register_module()
class SubdomainAdversarialLoss(_AdversarialLoss):
    """Step 3: hard target crops should pass for easy ones."""

    needs_pseudo_labels = True
    needs_split = True

    def forward(self, step: Step) -> dict[str, Tensor]:
        if not step.is_split:
            return {}
        easy, hard = zip(
            *(part.chunk(2) for part in self.discriminator.read(step.target)), strict=True
        )
        return self.confront(easy, hard)


@MODELS.register_module()
class DomainAdversarialLoss(_AdversarialLoss):
    """Target crops should pass for source crops (AdaptSegNet, Tsai et al., CVPR 2018)."""

    default_phases = ("align",)
    domains = ("source", "target")

    def forward(self, step: Step) -> dict[str, Tensor]:
        return self.confront(*map(self.discriminator.read, (step.source, step.target)))
