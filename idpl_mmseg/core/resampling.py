"""Bilinear resizing of N×C×H×W maps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import functional as F


@contextmanager
def full_precision() -> Iterator[None]:
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


def resize(maps: Tensor, size: Sequence[int], align_corners: bool = False) -> Tensor:
    if maps.shape[2:] == tuple(size):
        return maps
    return F.interpolate(maps, tuple(size), mode="bilinear", align_corners=align_corners)


def enlarge(
    maps: Tensor, size: Sequence[int], align_corners: bool = False, rows: slice = slice(None)
) -> Tensor:
    """These `rows` of `resize`, as two matrix products, whose backward pass is much faster."""
    if maps.shape[2:] == tuple(size):
        return maps[:, :, rows]

    def weights(old: int, new: int) -> Tensor:
        identity = torch.eye(old, dtype=maps.dtype, device=maps.device)
        return resize(identity[None, None], (old, new), align_corners)[0, 0]

    with full_precision():
        down, across = map(weights, maps.shape[2:], size)
        return (down.T[rows] @ maps.contiguous()) @ across
