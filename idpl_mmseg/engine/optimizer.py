"""One optimizer for the segmentor and its discriminators, and the precision it trains in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from mmengine.optim import OptimWrapper
from mmseg.registry import OPTIM_WRAPPERS
from torch import Tensor, nn


def _merge_alike(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """MMEngine makes a group of each parameter, which leaves a fused optimizer nothing to fuse."""
    merged: dict[str, dict[str, Any]] = {}
    for group in groups:
        settings = {
            key: value for key, value in group.items() if key not in {"params", "param_names"}
        }
        merged.setdefault(repr(settings), {**settings, "params": []})["params"] += group["params"]
    return [*merged.values()]


@OPTIM_WRAPPERS.register_module()
class AdaptationOptimWrapper(OptimWrapper):
    """What `AdaptationLoop` puts in place of `OptimWrapper` and `AmpOptimWrapper`.

    It scales float16 losses on any device, clips the discriminators apart from the segmentor, and
    never waits for the device.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, **kwargs: Any) -> None:
        optimizer.param_groups = _merge_alike(optimizer.param_groups)
        super().__init__(optimizer, **kwargs)
        self._base_rates = [group["lr"] for group in self.param_groups]
        self.restart("cpu", torch.float32, [])

    def restart(self, device: str, dtype: torch.dtype, apart: Iterable[nn.Parameter]) -> None:
        """Forget all moments, as each phase does at its start."""
        self.optimizer.state.clear()
        self.optimizer.zero_grad()
        self.scaler = torch.amp.GradScaler(device, enabled=dtype == torch.float16)
        self._apart = set(apart)

    def scale_rates(self, factor: float) -> None:
        for group, rate in zip(self.param_groups, self._base_rates, strict=True):
            group["lr"] = rate * factor

    def backward(self, loss: Tensor, **kwargs: Any) -> None:
        super().backward(self.scaler.scale(loss), **kwargs)

    def step(self, **kwargs: Any) -> None:
        if self.clip_grad_kwargs:
            self.scaler.unscale_(self.optimizer)
            learning = [
                p for g in self.optimizer.param_groups for p in g["params"] if p.grad is not None
            ]
            for is_apart in (False, True):
                if side := [p for p in learning if (p in self._apart) == is_apart]:
                    self.clip_func(side, **self.clip_grad_kwargs)
        self.scaler.step(self.optimizer, **kwargs)
        self.scaler.update()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "loss_scaler": self.scaler.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if scaler := state_dict.pop("loss_scaler"):
            self.scaler.load_state_dict(scaler)
        super().load_state_dict(state_dict)
