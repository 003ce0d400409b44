"""Run a config's warm-up and rounds."""

import argparse

from ..engine import train
from .options import add_run_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    parser.add_argument("--amp", action="store_true", help="use float16 on a GPU without bfloat16")


def run(options: argparse.Namespace) -> None:
    train(
        options.config,
        options.work_dir,
        options=options.cfg_options,
        resume=options.resume,
        amp=options.amp,
        launcher=options.launcher,
    )
