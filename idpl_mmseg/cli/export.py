"""Write a run's model as a plain config and weights, for stock MMSeg."""

import argparse

from ..deploy import export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("work_dir", help="a work dir, or one of its checkpoints")
    parser.add_argument("-o", "--out", required=True, metavar="DIR")
    parser.add_argument("--onnx", action="store_true", help="also write model.onnx, and check it")


def run(options: argparse.Namespace) -> None:
    print("Wrote", ", ".join(map(str, export(options.work_dir, options.out, onnx=options.onnx))))
