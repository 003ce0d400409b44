"""The options that `train` and `test` share with MMSeg's tools."""

import argparse
import os
from pathlib import Path

from mmengine.config import Config, DictAction

from ..engine.config import load_config


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, help="the config file")
    parser.add_argument(
        "--cfg-options", nargs="+", action=DictAction, metavar="KEY=VALUE", help="override settings"
    )


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("--work-dir", help="where logs and results go (work_dirs/<config name>)")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local-rank", "--local_rank", default="0", help=argparse.SUPPRESS)


def run_config(options: argparse.Namespace) -> Config:
    os.environ.setdefault("LOCAL_RANK", options.local_rank)
    config = load_config(options.config, options.cfg_options, options.work_dir)
    config.launcher = options.launcher
    return config
