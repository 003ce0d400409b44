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


def row_positions(old: int, new: int, align_corners: bool = False) -> Tensor:
    """Where each of `new` rows lies among `old` ones, when `resize` makes them."""
    rows = torch.arange(new, dtype=torch.float64)
    if align_corners:
        return rows * (old - 1) / max(new - 1, 1)
    return ((rows + 0.5) * old / new - 0.5).clamp(0, old - 1)


def rows_at(maps: Tensor, positions: Tensor, width: int, align_corners: bool = False) -> Tensor:
    """The rows of `resize` at these `row_positions`, without making the others."""
    above, below = (maps[:, :, rows.long()] for rows in (positions.floor(), positions.ceil()))
    mixed = above.lerp(below, positions.frac().to(maps)[:, None])
    return resize(mixed, (len(positions), width), align_corners)


def enlarge(maps: Tensor, size: Sequence[int], align_corners: bool = False) -> Tensor:
    """`resize` as two matrix products, whose backward pass is much faster."""
    if maps.shape[2:] == tuple(size):
        return maps

    def weights(old: int, new: int) -> Tensor:
        identity = torch.eye(old, dtype=maps.dtype, device=maps.device)
        return resize(identity[None, None], (old, new), align_corners)[0, 0]

    with full_precision():
        down, across = map(weights, maps.shape[2:], size)
        return (down.T @ maps.contiguous()) @ across
