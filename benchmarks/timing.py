"""Timing and weighing calls, on whichever device is in use."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from itertools import accumulate

import torch

Call = Callable[[], object]


def seconds(call: Call) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_available() else int
    wait()
    began = time.perf_counter()
    call()
    wait()
    return time.perf_counter() - began


def side_by_side(*calls: Call, repeats: int = 5, calls_per_turn: int = 1) -> list[float]:
    """Each call's median time. They take turns, so that a change in load hits all alike."""

    def turn(call: Call) -> float:
        return seconds(lambda: [call() for _ in range(calls_per_turn)]) / calls_per_turn

    turns = [[*map(turn, calls)] for _ in range(repeats + 1)]
    return [statistics.median(times) for times in zip(*turns[1:], strict=True)]


def peak_bytes(call: Call) -> int:
    """The most tensor memory that a call holds on top of what was there."""
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    events = [e for e in profile.kineto_results.events() if e.name() == "[memory]"]
    return int(max(accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns()))))
