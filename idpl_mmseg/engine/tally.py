"""Sums of a step's outputs that stay on the device until someone looks."""

from __future__ import annotations

from typing import Any

from mmengine.dist import all_reduce
from torch import Tensor

from ..errors import InputError


def is_loss(name: str) -> bool:
    return name.rpartition(".")[2].startswith("loss")


class Tally:
    def __init__(self) -> None:
        self._sums: dict[str, Tensor] = {}
        self._steps = 0

    def add(self, outputs: dict[str, Tensor]) -> None:
        self._steps += 1
        for name, value in outputs.items():
            self._sums[name] = value.detach() + self._sums.get(name, 0)

    def take_means(self, iteration: int) -> dict[str, Any]:
        """The means over all ranks since the last call. A loss that is not finite ends the run."""
        sums, steps = self._sums, self._steps
        self._sums, self._steps = {}, 0
        for total in sums.values():
            all_reduce(total, "mean")
        broken = [name for name, total in sums.items() if is_loss(name) and not total.isfinite()]
        if broken:
            raise InputError(
                f"{', '.join(broken)} became NaN or infinite by iteration {iteration}. No "
                "checkpoint holds that state. Lower the learning rate or the term's weight, or "
                "set train_cfg.precision=float32, and pass --resume."
            )
        return {name: (total / steps).tolist() for name, total in sums.items()}
