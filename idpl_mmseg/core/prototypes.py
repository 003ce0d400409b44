"""Class prototypes in a frozen network's features, and the evidence that they give for a class.

Each class is a Gaussian about its mean m[c], and all share one covariance Σ (linear discriminant
analysis), so fitting takes one linear solve. With the classes' shares π, a patch's features x give

    score[c]    = t · (m[c]ᵀ Σ⁻¹ x − ½ m[c]ᵀ Σ⁻¹ m[c])
    evidence[c] = log softmax(score + log π)[c] − log π[c]

That is a log likelihood ratio, which Bayes' rule adds to another model's logits. The factor t is
fitted on held-out images. It tends to 0, and the evidence with it, if the features tell nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

_FEWEST_IMAGES = 5  # the mean of fewer objects would speak against most others of their class
_SHRINKAGE = 0.1


class Patches(NamedTuple):
    """P×D features, and the P×C share of each patch that a class covers."""

    features: Tensor
    shares: Tensor

    @classmethod
    def joined(cls, several: Sequence[Patches]) -> Patches:
        return cls(*map(torch.cat, zip(*several, strict=True)))


@dataclass(frozen=True)
class Prototypes:
    """`is_known` marks the K of the C classes that have a prototype. `weight` is D×K."""

    is_known: Tensor
    weight: Tensor
    bias: Tensor
    log_prior: Tensor
    trust: float = 1.0

    @property
    def unknown(self) -> list[int]:
        """The classes that get no evidence."""
        return [c for c, is_known in enumerate(self.is_known) if not is_known]

    @classmethod
    def fit(cls, images: Sequence[Patches]) -> Prototypes:
        """Each entry is another image's, or held-out patches would repeat those fitted on."""
        sightings = torch.stack([image.shares.any(0) for image in images]).sum(0)
        is_known = sightings >= _FEWEST_IMAGES

        def known(some: Sequence[Patches]) -> Patches:
            features, shares = Patches.joined(some)
            return Patches(features.double(), shares[:, is_known].double())

        trial = cls._solve(known(images[::2]), is_known)
        trust = trial._best_trust(known(images[1::2])) if is_known.any() else 0
        return replace(cls._solve(known(images), is_known), trust=trust)

    @classmethod
    def _solve(cls, patches: Patches, is_known: Tensor) -> Prototypes:
        centre = patches.features.mean(0)
        features, shares = patches.features - centre, patches.shares
        sizes = shares.sum(0) + 1e-6
        means = shares.T @ features / sizes[:, None]
        scatter = (features.T * shares.sum(1)) @ features - (means.T * sizes) @ means
        covariance = scatter / sizes.sum().clamp(min=1)
        covariance += (_SHRINKAGE * covariance.diagonal() + 1e-6).diag()
        weight = torch.linalg.solve(covariance, means.T)
        bias = -((means / 2 + centre) * weight.T).sum(1)
        return cls(is_known, weight, bias, (sizes / sizes.sum()).log())

    def _best_trust(self, patches: Patches) -> float:
        scores = patches.features @ self.weight + self.bias

        def likelihood(trust: float) -> float:
            return float((patches.shares * (trust * scores + self.log_prior).log_softmax(1)).sum())

        return max((0, *(2 ** (step / 8) for step in range(-80, 9))), key=likelihood)

    def evidence(self, features: Tensor) -> Tensor:
        """From D×h×w to C×h×w. A class without a prototype gets 0, which is no opinion."""
        scores = self.trust * (features.double().movedim(0, -1) @ self.weight + self.bias)
        evidence = scores.new_zeros((*features.shape[1:], len(self.is_known)))
        evidence[..., self.is_known] = (scores + self.log_prior).log_softmax(-1) - self.log_prior
        return evidence.movedim(-1, 0).float()
