"""Validation and test loops that find their data through the config's root keys."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from mmengine.runner import Runner, TestLoop, ValLoop
from mmseg.registry import LOOPS

from ..errors import InputError


def with_roots(config: Any, roots: Mapping[str, Any]) -> Any:
    """Replace each `data_root='${key}'` in a dataloader's config with the top-level `key`.

    A plain variable would be copied when the file is read, before `--cfg-options` can change it.
    """
    if isinstance(config, list):
        return [with_roots(item, roots) for item in config]
    if not isinstance(config, dict):
        return config
    config = {key: with_roots(value, roots) for key, value in config.items()}
    if match := re.fullmatch(r"\$\{(\w+)\}", str(config.get("data_root"))):
        if roots.get(match[1]) is None:
            raise InputError(f"The config has no {match[1]}. Pass --cfg-options {match[1]}=FOLDER.")
        config["data_root"] = str(roots.get(match[1]))
    return config


@LOOPS.register_module()
class ScoringValLoop(ValLoop):
    def __init__(self, runner: Runner, dataloader: Any, **kwargs: Any) -> None:
        super().__init__(runner, with_roots(dataloader, runner.cfg), **kwargs)


@LOOPS.register_module()
class ScoringTestLoop(TestLoop):
    def __init__(self, runner: Runner, dataloader: Any, **kwargs: Any) -> None:
        super().__init__(runner, with_roots(dataloader, runner.cfg), **kwargs)
