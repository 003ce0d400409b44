"""Step 2: split the target into an easy and a hard subdomain at the start of each round."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS, TASK_UTILS
from torch import Tensor

from ..core.subdomains import Instances, confidence_coefficients, easy_images
from ..errors import InputError, check_number
from .round import Round


@TASK_UTILS.register_module()
class InstanceScore:
    """The confidence coefficient: an image's share of easy instances.

    Args:
        min_area: instances under this share of their image are left out.
        per_class: compare an instance with its class's median, not that of all instances.
    """

    def __init__(self, min_area: float = 0.001, per_class: bool = False) -> None:
        check_number("InstanceScore's min_area", min_area, 0, 1)
        self.min_area, self.per_class = min_area, per_class

    def __call__(self, instances: Instances) -> tuple[Tensor, Tensor]:
        """Each image's score, higher for easier, and a second score that breaks ties."""
        confidence = instances.confidence_of_large(self.min_area)
        return confidence_coefficients(confidence, self.per_class), confidence.nanmean(
            1
        ).nan_to_num()


@TASK_UTILS.register_module()
class EntropyScore:
    """One minus the image's mean normalised entropy (IntraDA, Pan et al., CVPR 2020)."""

    def __call__(self, instances: Instances) -> tuple[Tensor, Tensor]:
        return 1 - instances.entropy, 1 - instances.entropy


@TASK_UTILS.register_module()
class RandomScore:
    """A control that knows nothing about the images."""

    def __call__(self, instances: Instances) -> tuple[Tensor, Tensor]:
        scores = torch.rand_like(instances.entropy)
        return scores, scores


@HOOKS.register_module()
class SubdomainSplitHook(Hook):
    """Ranks the images by what `PLDGHook`'s pass saw, and calls the top `easy_share` easy.

    Args:
        score: the score's config. Its type is `InstanceScore` unless it says otherwise.
    """

    def __init__(self, score: Mapping[str, Any] | None = None, easy_share: float = 0.67) -> None:
        check_number("SubdomainSplitHook's easy_share", easy_share, 0, 1)
        self.score = TASK_UTILS.build({"type": "InstanceScore", **(score or {})})
        self.easy_share = easy_share

    @master_only
    def before_round(self, runner: Runner, round: Round) -> None:
        if round.instances is None:
            raise InputError(
                "SubdomainSplitHook ran before PLDGHook. Leave their priorities alone."
            )
        scores, tie_break = self.score(round.instances)
        easy = easy_images(scores, tie_break, self.easy_share)
        round.store.write_subdomains(runner.train_loop.data.names, scores.tolist(), easy.tolist())
