"""A run as a list of phases, with the learning rate and the seed as functions of the step."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..errors import check_count, check_number

PhaseKind = Literal["source", "align", "round"]


@dataclass(frozen=True)
class Phase:
    """Steps `start` to `stop`, with one set of loss terms.

    The warm-up is a `source` phase, perhaps followed by an `align` phase that also sees target
    images. Each round is one phase.

    Attributes:
        cycle: the steps over which the learning rate decays, if they are more than the phase's.
    """

    kind: PhaseKind
    start: int
    stop: int
    rate: float = 1.0
    round: int = 0
    cycle: range | None = None

    @property
    def stage(self) -> str:
        return f"round{self.round}" if self.round else "warmup"

    def rate_at(self, iteration: int, ramp: float) -> float:
        """The factor on the base rate: a cosine decay, raised linearly over the first `ramp`."""
        cycle = self.cycle or range(self.start, self.stop)
        rise = min(1, (iteration - self.start + 1) / max(1, ramp * (self.stop - self.start)))
        return (
            self.rate * rise * (1 + math.cos(math.pi * (iteration - cycle.start) / len(cycle))) / 2
        )

    def seed(self, *parts: object) -> int:
        """A 32-bit seed that depends on this phase's name and `parts`, and on nothing before."""
        text = repr((self.kind, self.round, *parts))
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=4).digest())


def for_round[T](values: T | Sequence[T], number: int) -> T:
    """A setting is one value, or one per round with the last standing for any further rounds."""
    return values[min(number, len(values)) - 1] if isinstance(values, Sequence) else values


def plan(
    warmup_iters: int,
    rounds: int,
    round_iters: int,
    round_rates: float | Sequence[float],
    align_share: float,
    align_rate: float,
    one_cycle: bool = False,
) -> list[Phase]:
    check_count("train_cfg.warmup_iters", warmup_iters)
    check_count("train_cfg.rounds", rounds)
    check_count("train_cfg.round_iters", round_iters, 1 if rounds else 0)
    check_number("train_cfg.align_share", align_share, 0, 1)
    check_number("train_cfg.align_rate", align_rate)
    source_iters = warmup_iters - round(align_share * warmup_iters)
    phases = [Phase("source", 0, source_iters)] if source_iters or not warmup_iters else []
    if source_iters < warmup_iters:
        phases.append(Phase("align", source_iters, warmup_iters, align_rate))
    cycle = range(warmup_iters, warmup_iters + rounds * round_iters) if one_cycle else None
    for number in range(1, rounds + 1):
        start, rate = phases[-1].stop, for_round(round_rates, number)
        check_number("train_cfg.round_rates", rate)
        phases.append(Phase("round", start, start + round_iters, rate, number, cycle))
    return phases
