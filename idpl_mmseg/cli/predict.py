"""Segment images with a trained model, and write their class ids as PNG masks."""

import argparse
import sys

from ..deploy import Predictor, predict
from ..engine.precision import PRECISIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a work dir, an export folder or a checkpoint")
    parser.add_argument("images", nargs="+", help="files or folders")
    parser.add_argument("-o", "--out", required=True, metavar="DIR")
    parser.add_argument("--overlays", action="store_true", help="also write DIR/overlays")
    parser.add_argument("--confidence", action="store_true", help="also write DIR/confidence")
    parser.add_argument("--cityscapes-ids", action="store_true", help="write Cityscapes label ids")
    parser.add_argument("--device", help="such as cpu or cuda:1 (the GPU, if there is one)")
    parser.add_argument("--precision", choices=PRECISIONS, default="auto")


def run(options: argparse.Namespace) -> int:
    outcome = predict(
        Predictor(options.model, options.device, options.precision),
        options.images,
        options.out,
        overlays=options.overlays,
        confidence=options.confidence,
        cityscapes_ids=options.cityscapes_ids,
    )
    for reason in outcome.failures.values():
        print(f"error: {reason}", file=sys.stderr)
    print(f"Wrote {len(outcome.masks)} masks to {options.out}")
    return bool(outcome.failures)
