"""MMEngine's Runner, with a quiet console and with processes on the CPU too."""

from __future__ import annotations

import logging
import os
import uuid
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from mmengine.dist import master_only
from mmengine.logging import MessageHub, MMLogger
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from mmengine.runner import Runner
from mmseg.registry import RUNNERS
from torch import nn

from ..store import WorkDir
from ..store.files import write_text

# Warnings of MMEngine's that tell a user nothing.
_NOISE = (
    "is skipped since its requires_grad",
    "The prefix is not set in metric class",
    '"FileClient" will be deprecated',
    '"HardDiskBackend" is the alias',
)


def _is_worth_showing(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING and not any(n in record.getMessage() for n in _NOISE)


@RUNNERS.register_module()
class AdaptationRunner(Runner):
    """The config dump, the environment and each step's losses go to the log file only."""

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        on_cpu: AbstractContextManager[object] = nullcontext()
        if self.distributed and not torch.cuda.is_available():
            env_cfg = {**env_cfg, "dist_cfg": {**env_cfg.get("dist_cfg", {}), "backend": "gloo"}}
            on_cpu = patch("torch.cuda.set_device")  # every launcher calls it
        with on_cpu:
            super().setup_env(env_cfg)

    def _own_name(self) -> str:
        """MMEngine shares objects by name, so a notebook's second run would log into its first."""
        return f"{self.experiment_name}_{uuid.uuid4().hex[:8]}"

    def build_message_hub(self, message_hub: Any = None) -> MessageHub:
        return super().build_message_hub(message_hub or {"name": self._own_name()})

    def build_visualizer(self, visualizer: Any = None) -> Any:
        if isinstance(visualizer, dict):
            visualizer = {**visualizer, "name": self._own_name()}
        return super().build_visualizer(visualizer)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **{"name": self._own_name(), **kwargs})
        for handler in logger.handlers:
            if not isinstance(handler, logging.FileHandler):
                handler.addFilter(_is_worth_showing)
        return logger

    def register_default_hooks(self, hooks: dict[str, Any] | None = None) -> None:
        """None switches off any default hook. MMEngine allows that only for its own."""
        ours = ("report", "visualization")
        super().register_default_hooks(
            {name: hook for name, hook in (hooks or {}).items() if hook or name not in ours}
        )

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module) -> Any:
        model = model.to(memory_format=torch.channels_last)
        if not self.distributed or model_wrapper_cfg is not None:
            return super().wrap_model(model_wrapper_cfg, model)
        on_gpu = torch.cuda.is_available()
        return MMDistributedDataParallel(
            model.to("cuda") if on_gpu else revert_sync_batchnorm(model),
            device_ids=[int(os.environ["LOCAL_RANK"])] if on_gpu else None,
            broadcast_buffers=False,
            find_unused_parameters=True,  # each phase leaves the others' discriminators idle
        )

    def _maybe_compile(self, target: str) -> None:
        """`compile=True` compiles the backbone. MMEngine would compile an unused `train_step`."""
        if options := self.cfg.get("compile"):
            self.train_loop.model.backbone.compile(**{} if options is True else options)

    @master_only
    def dump_config(self) -> None:
        """Leave a used work dir's config alone. The log folder has this one's."""
        if not WorkDir(self.work_dir).is_used:
            name = Path(self.cfg.filename or "config.py").name
            path = Path(self.work_dir, name)
            if not path.exists():
                write_text(path, self.cfg.pretty_text)
