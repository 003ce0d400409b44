"""Re-estimating batch normalisation on the target (AdaBN, Li et al., 2016)."""

from __future__ import annotations

from dataclasses import replace

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS
from torch.nn.modules.batchnorm import _BatchNorm

from ..errors import check_count


@HOOKS.register_module()
class TargetStatisticsHook(Hook):
    """Before each round, sets the backbone's statistics from `batches` batches of target crops."""

    def __init__(self, batches: int = 25) -> None:
        check_count("TargetStatisticsHook's batches", batches, 1)
        self.batches = batches

    @torch.no_grad()
    def prepare_round(self, runner: Runner) -> None:
        loop, model = runner.train_loop, runner.train_loop.model
        counts = {"target": loop.batch_size}
        batches = replace(loop.batches(), counts=counts, store=None, rank=0, world_size=1)
        model.eval()
        norms = {m: m.momentum for m in model.backbone.modules() if isinstance(m, _BatchNorm)}
        for norm in norms:
            norm.reset_running_stats()
            norm.train().momentum = None  # a plain mean over the batches
        for step in range(self.batches):
            view = model.view(batches[step].crops["target"])
            with loop.autocast():
                model.backbone(model.normalise(view.images, view.valid))
        for norm, momentum in norms.items():
            norm.eval().momentum = momentum
