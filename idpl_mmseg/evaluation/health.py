"""Figures on a labelling pass that need no target label."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor

COLLAPSE = 0.2
"""A class has collapsed once it is predicted on less than this share of its first area."""


def labelling_health(predicted: Tensor, kept: Tensor, agreement: float | None) -> dict[str, Any]:
    """From the pixels predicted and kept per class, and the agreement with the round before."""
    return {
        "frequency": (predicted / predicted.sum()).tolist(),
        "kept": (kept / predicted.clamp(min=1)).tolist(),
        "agreement": agreement,
    }


def collapsed(classes: Sequence[str], first: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """The classes that have all but vanished since the warm-up model's pass."""
    areas = zip(classes, first["frequency"], now["frequency"], strict=True)
    return [name for name, before, after in areas if before > 1e-4 and after < COLLAPSE * before]
