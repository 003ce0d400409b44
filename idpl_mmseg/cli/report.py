"""Rebuild a run's report.html, or compare several runs on one page."""

import argparse

from ..report import write_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("work_dirs", nargs="+", metavar="WORK_DIR")
    parser.add_argument(
        "-o", "--out", metavar="FILE", help="WORK_DIR/report.html, or comparison.html for several"
    )


def run(options: argparse.Namespace) -> None:
    print("Wrote", write_report(*options.work_dirs, out=options.out))
