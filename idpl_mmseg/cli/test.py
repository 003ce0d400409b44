"""Score a checkpoint on a config's test set."""

import argparse

from ..engine import evaluate
from ..engine.console import say, score_table
from .options import add_run_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("checkpoint", help="the weights to score, or a work dir")
    parser.add_argument("--out", help="write each prediction's class ids to this folder")
    parser.add_argument("--show-dir", help="write painted predictions to this folder")
    parser.add_argument("--tta", action="store_true", help="average over the tta_pipeline's views")


def run(options: argparse.Namespace) -> None:
    scores = evaluate(
        options.config,
        options.checkpoint,
        options.work_dir,
        options=options.cfg_options,
        out=options.out,
        show_dir=options.show_dir,
        tta=options.tta,
        launcher=options.launcher,
    )
    if scores["mIoU"] is not None:
        say(score_table([{"name": "test", **scores}]))
