"""The floating-point type that a model computes in."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from ..errors import check_choice

PRECISIONS = ("auto", "float32", "bfloat16", "float16")


def choose_precision(precision: str, device: torch.device, amp: bool) -> torch.dtype:
    """Take "auto" as bfloat16 where that is native, float16 on a GPU with `amp`, or float32."""
    check_choice("precision", precision, PRECISIONS)
    if precision != "auto":
        dtype: torch.dtype = getattr(torch, precision)
        return dtype
    if device.type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.bfloat16
        return torch.float16 if amp else torch.float32
    is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[Any]:
    return nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype)
