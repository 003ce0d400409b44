"""Score a checkpoint on a config's test set."""

import argparse

from ..engine import AdaptationRunner
from ..engine.config import naming_mistyped_keys
from ..engine.console import say, score_table
from ..errors import InputError
from ..evaluation.metric import as_stage
from ..models.weights import load_segmentor
from .options import add_run_arguments, run_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("checkpoint", help="the weights to score")
    parser.add_argument("--out", help="write each prediction's class ids to this folder")
    parser.add_argument("--show-dir", help="write painted predictions to this folder")
    parser.add_argument("--tta", action="store_true", help="average over scales and flips")


def run(options: argparse.Namespace) -> None:
    config = run_config(options)
    if not config.get("test_dataloader"):
        raise InputError(f"{options.config} has no test set. Add a test_dataloader with labels.")
    config.load_from, config.resume = None, False
    if options.show_dir:
        config.default_hooks.visualization.update(draw=True, interval=1)
        config.visualizer.save_dir = options.show_dir
    if options.out:
        config.test_evaluator.output_dir = options.out
    if options.tta:
        config.test_dataloader.dataset.pipeline = config.tta_pipeline
        config.model = {**config.tta_model, "module": config.model}
    with naming_mistyped_keys():
        runner = AdaptationRunner.from_cfg(config)
        model = runner.model
        while hasattr(model, "module"):
            model = model.module
        # The Runner would only warn about weights that do not fit, and score random ones.
        load_segmentor(model, options.checkpoint, whole=True)
        scores = as_stage(runner.test())
    if scores["mIoU"] is not None:
        say(score_table([{"name": "test", **scores}]))
