"""Labelling rules: from the images' confidence histograms to the thresholds for each image."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from mmseg.registry import TASK_UTILS
from torch import Tensor

from ..core import DynamicThresholds
from ..core.confidence import bin_values
from ..core.schedule import for_round
from ..core.thresholds import HIGHEST
from ..errors import check_count, check_number

PerRound = float | Sequence[float]


def _each(values: PerRound) -> Sequence[float]:
    return values if isinstance(values, Sequence) else [values]


class LabellingRule:
    """Each round: `start`, `observe` up to `preview` evenly spaced images, then `step` through all.

    Both take one image's C×bins histogram.
    """

    preview = 0

    def start(self, num_classes: int, round_number: int) -> None:
        raise NotImplementedError

    def observe(self, counts: Tensor) -> None:
        raise NotImplementedError

    def step(self, counts: Tensor) -> Tensor:
        """The C thresholds for this image."""
        raise NotImplementedError


@TASK_UTILS.register_module()
class DynamicRule(LabellingRule):
    """`DynamicThresholds`, restarted each round.

    Args:
        alpha: one value, or one per round.
        settle: how many images the thresholds follow before the real pass. From a cold start they
            need dozens of sightings to reach a rare class.
    """

    def __init__(
        self,
        alpha: PerRound = (0.2, 0.25, 0.3),
        beta: float = 0.9,
        gamma: float = 8.0,
        initial: float = 0.9,
        ceiling: float = 0.9,
        settle: int = 100,
    ) -> None:
        check_count("DynamicRule's settle", settle)
        self.alpha, self.preview = alpha, settle
        self.settings = (beta, gamma, initial, ceiling)
        for value in _each(alpha):
            self._thresholds = DynamicThresholds(2, value, *self.settings)

    def start(self, num_classes: int, round_number: int) -> None:
        alpha = for_round(self.alpha, round_number)
        self._thresholds = DynamicThresholds(num_classes, alpha, *self.settings)

    def observe(self, counts: Tensor) -> None:
        self._thresholds.update(counts)

    def step(self, counts: Tensor) -> Tensor:
        return self._thresholds.update(counts)


@TASK_UTILS.register_module()
class FixedRule(LabellingRule):
    """One threshold for every class. 0 keeps every pixel."""

    def __init__(self, threshold: float = 0.9) -> None:
        check_number("FixedRule's threshold", threshold, 0, 1)
        self.threshold = threshold

    def start(self, num_classes: int, round_number: int) -> None:
        pass

    def step(self, counts: Tensor) -> Tensor:
        return torch.full((len(counts),), self.threshold, dtype=torch.float64)


@TASK_UTILS.register_module()
class GlobalRule(LabellingRule):
    """Keep each class's most confident `share` over the whole target (CBST, Zou et al., 2018)."""

    preview = 2**31

    def __init__(self, share: PerRound = (0.2, 0.25, 0.3), ceiling: float = HIGHEST) -> None:
        for value in (*_each(share), ceiling):
            check_number("GlobalRule's share or ceiling", value, 0, 1)
        self.share, self.ceiling = share, ceiling

    def start(self, num_classes: int, round_number: int) -> None:
        self._values, self._share = bin_values(num_classes), for_round(self.share, round_number)
        self._counts = torch.zeros(num_classes, len(self._values), dtype=torch.long)

    def observe(self, counts: Tensor) -> None:
        self._counts += counts

    def step(self, counts: Tensor) -> Tensor:
        cumulative = self._counts.cumsum(1)
        rank = ((1 - self._share) * (cumulative[:, -1:] - 1)).long()
        place = torch.searchsorted(cumulative, rank, right=True).clamp(max=len(self._values) - 1)
        return self._values[place[:, 0]].clamp(max=self.ceiling)
