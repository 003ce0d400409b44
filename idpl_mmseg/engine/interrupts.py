"""Turning Ctrl-C and SIGTERM into a request to stop after the current step."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.dist import get_world_size
from torch.distributed import ReduceOp, all_reduce, new_group

from .loading import STOP_SIGNALS


class Interrupts:
    def __init__(self) -> None:
        self._signal = 0
        # A CPU group, so that agreeing at every step never waits for a GPU.
        self._group: Any = new_group(backend="gloo") if get_world_size() > 1 else None

    def _note(self, number: int, _: object) -> None:
        if self._signal == number == signal.SIGINT and self._group is None:
            raise KeyboardInterrupt
        self._signal = number

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Note the signals while inside, instead of dying of them. A second Ctrl-C ends at once."""
        in_main = threading.current_thread() is threading.main_thread()
        previous = {number: signal.signal(number, self._note) for number in STOP_SIGNALS if in_main}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def pending(self) -> int:
        """The number of a signal that any rank has received, or 0. All ranks must ask."""
        number = torch.tensor(self._signal)
        if self._group is not None:
            all_reduce(number, ReduceOp.MAX, self._group)
        return int(number)
