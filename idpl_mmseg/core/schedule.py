"""A run as a list of phases, with the learning rate and the seed as functions of the step."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

PhaseKind = Literal["source", "align", "round"]


@dataclass(frozen=True)
class Phase:
    """Steps `start` to `stop`, with one set of loss terms and one learning-rate cycle.

    The warm-up is a `source` phase, perhaps followed by an `align` phase that also sees target
    images. Each round is one phase.
    """

    kind: PhaseKind
    start: int
    stop: int
    rate: float = 1.0
    round: int = 0

    @property
    def stage(self) -> str:
        return f"round{self.round}" if self.round else "warmup"

    def rate_at(self, iteration: int, ramp: float) -> float:
        """The factor on the base rate: a cosine decay, raised linearly over the first `ramp`."""
        step, length = iteration - self.start, self.stop - self.start
        rise = min(1, (step + 1) / max(1, ramp * length))
        return self.rate * rise * (1 + math.cos(math.pi * step / length)) / 2

    def seed(self, *parts: object) -> int:
        """A 32-bit seed that depends on this phase's name and `parts`, and on nothing before."""
        text = repr((self.kind, self.round, *parts))
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=4).digest())


def for_round[T](values: T | Sequence[T], number: int) -> T:
    """A setting is one value, or one per round with the last standing for any further rounds."""
    return values[min(number, len(values)) - 1] if isinstance(values, Sequence) else values
