"""Adapt a small model from day to dusk on rendered street scenes. Needs no data or network."""

import argparse
from pathlib import Path

from ..demo import run_demo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--work-dir", type=Path, help="a new folder (work_dirs/demo, numbered)")
    parser.add_argument("--seed", type=int, default=0)


def run(options: argparse.Namespace) -> None:
    run_demo(options.work_dir, options.seed)
