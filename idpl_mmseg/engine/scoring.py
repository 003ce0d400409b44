"""Validation and test loops that find their data through the config's root keys."""

from __future__ import annotations

from typing import Any

from mmengine.runner import Runner, TestLoop, ValLoop
from mmseg.registry import LOOPS

from .config import with_roots


@LOOPS.register_module()
class ScoringValLoop(ValLoop):
    def __init__(self, runner: Runner, dataloader: Any, **kwargs: Any) -> None:
        super().__init__(runner, with_roots(dataloader, runner.cfg), **kwargs)


@LOOPS.register_module()
class ScoringTestLoop(TestLoop):
    def __init__(self, runner: Runner, dataloader: Any, **kwargs: Any) -> None:
        super().__init__(runner, with_roots(dataloader, runner.cfg), **kwargs)
