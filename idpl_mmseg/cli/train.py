"""Run a config's warm-up and rounds."""

import argparse

from ..engine import AdaptationRunner
from ..engine.config import naming_mistyped_keys
from .options import add_run_arguments, run_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    parser.add_argument("--amp", action="store_true", help="use float16 on a GPU without bfloat16")


def run(options: argparse.Namespace) -> None:
    config = run_config(options)
    config.resume = options.resume or config.get("resume", False)
    if options.amp:
        config.optim_wrapper.type = "AmpOptimWrapper"
    with naming_mistyped_keys():
        AdaptationRunner.from_cfg(config).train()
