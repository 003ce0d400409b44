"""Figures on a run that need no target label."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import Tensor

COLLAPSE = 0.2
"""A class has collapsed once it is predicted on less than this share of its area at first."""


def labelling_health(predicted: Tensor, kept: Tensor, agreement: float | None) -> dict[str, Any]:
    """From the pixels predicted and kept per class, and the agreement with the round before."""
    return {"kept": (kept / predicted.clamp(min=1)).tolist(), "agreement": agreement}


def area_ratios(health: Mapping[str, Any]) -> dict[str, float]:
    """Each class's predicted area after the last stage, over that after the warm-up."""
    first, last = (health["stages"][place]["frequency"] or () for place in (0, -1))
    areas = zip(health["classes"], first, last, strict=False)
    return {name: after / before for name, before, after in areas if before > 2e-4}


def collapsed(health: Mapping[str, Any]) -> list[str]:
    return [name for name, ratio in area_ratios(health).items() if ratio < COLLAPSE]
