"""Training and testing from a config file."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..evaluation.metric import as_stage
from ..models.weights import load_segmentor
from ..store.checkpoints import find_checkpoint
from .config import load_config, naming_mistyped_keys
from .runner import AdaptationRunner


def train(
    config: str | Path,
    work_dir: str | Path | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    resume: bool = False,
    amp: bool = False,
    launcher: str = "none",
) -> Path:
    """Run a config's warm-up and rounds, and return the work dir.

    Args:
        options: settings to override, such as `{"train_cfg.rounds": 2}`.
    """
    loaded = load_config(config, options, work_dir)
    loaded.launcher, loaded.resume = launcher, resume or loaded.get("resume", False)
    if amp:
        loaded.optim_wrapper.type = "AmpOptimWrapper"
    with naming_mistyped_keys():
        AdaptationRunner.from_cfg(loaded).train()
    return Path(loaded.work_dir)


def evaluate(
    config: str | Path,
    checkpoint: str | Path,
    work_dir: str | Path | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    show_dir: str | Path | None = None,
    tta: bool = False,
    launcher: str = "none",
) -> dict[str, Any]:
    """Score a checkpoint on a config's test set. Returns `mIoU`, and `IoU` by class."""
    loaded = load_config(config, options, work_dir)
    if not loaded.get("test_dataloader"):
        raise InputError(f"{config} has no test set. Add a test_dataloader with labels.")
    loaded.launcher, loaded.load_from, loaded.resume = launcher, None, False
    # A hook's glance at the training loop would build it, and look for the training data.
    loaded.update(
        dict.fromkeys(("train_cfg", "train_dataloader", "optim_wrapper", "param_scheduler"))
    )
    if show_dir:
        if loaded.model.backbone.get("in_channels", 3) != 3:
            raise InputError("--show-dir paints colour images only. Use `predict --overlays`.")
        loaded.default_hooks.visualization.update(draw=True, interval=1)
        loaded.visualizer.save_dir = str(show_dir)
    if out:
        loaded.test_evaluator.output_dir = str(out)
    if tta:
        if "tta_pipeline" not in loaded:
            raise InputError(f"{config} has no tta_pipeline. Add one, or leave out --tta.")
        loaded.test_dataloader.dataset.pipeline = loaded.tta_pipeline
        loaded.model = {**loaded.tta_model, "module": loaded.model}
    with naming_mistyped_keys():
        runner = AdaptationRunner.from_cfg(loaded)
        model = runner.model
        while hasattr(model, "module"):
            model = model.module
        # The Runner would only warn about weights that do not fit, and score random ones.
        load_segmentor(model, str(find_checkpoint(checkpoint)), whole=True)
        return as_stage(runner.test())
