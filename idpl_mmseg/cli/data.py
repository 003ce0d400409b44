"""Prepare a data set for the shipped configs."""

import argparse
from pathlib import Path

from ..datasets import camvid


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=["camvid"])
    parser.add_argument(
        "--from",
        dest="source",
        type=Path,
        metavar="DIR",
        help="a folder with train, trainannot, test and testannot, instead of the download",
    )
    parser.add_argument("--out", type=Path, default=Path("data/camvid"), metavar="DIR")


def run(options: argparse.Namespace) -> None:
    counts = camvid.prepare(options.out, options.source)
    print(f"{options.out}: " + ", ".join(f"{n} frames in {part}" for part, n in counts.items()))
    print(camvid.CREDIT)
