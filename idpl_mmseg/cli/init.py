"""Inspect your folders and write a config for them."""

import argparse
import shlex

from ..errors import some
from ..scaffold import init
from ..scaffold.backbones import NAMES
from ..scaffold.writing import RECIPES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--out", required=True, metavar="FILE", help="the config to write")
    data = parser.add_argument_group("data")
    for flag, text in {
        "--source-images": "labelled images",
        "--source-labels": "their masks",
        "--target-images": "unlabelled images of the domain to adapt to",
        "--target-labels": "masks for some of those; this makes the run supervised",
        "--val-images": "target images that only score",
        "--val-labels": "their masks",
    }.items():
        data.add_argument(flag, metavar="DIR", help=text, required=flag == "--target-images")
    data.add_argument("--classes", metavar="CSV", help="columns name,value or name,r,g,b")
    data.add_argument(
        "--val-classes", metavar="CSV", help="the same for validation and target masks"
    )
    data.add_argument(
        "--label-suffix", action="append", default=[], metavar="TEXT",
        help="how masks' names end, if an image has several; repeat it for other folders",
    )  # fmt: skip
    data.add_argument(
        "--scale", type=float, help="resize by this factor, instead of the chosen one"
    )
    model = parser.add_argument_group("model")
    model.add_argument("--backbone", metavar="NAME", help=f"{NAMES} (resnet18)")
    model.add_argument("--model", metavar="CONFIG", help="wrap the segmentor of an MMSeg config")
    model.add_argument("--pretrained", metavar="WEIGHTS", help="a file, URL, hub name or none")
    model.add_argument("--checkpoint", metavar="FILE", help="a trained model; skips the warm-up")
    model.add_argument("--recipe", choices=RECIPES, help="(guided or plus, to suit the data)")


def run(options: argparse.Namespace) -> None:
    draft = init(**{key: value for key, value in vars(options).items() if key != "run"})
    for name, folders in draft.sets.items():
        height, width = folders.images.shape
        masks = f", {len(folders.masks)} masks" * bool(folders.masks)
        print(f"{name}: {folders.images.count} images of about {width}×{height}{masks}")
    classes, scale, crop = draft.tables["source"].classes, draft.geometry.scale, draft.geometry.crop
    print(f"{len(classes)} classes: {some(classes, 20)}")
    scaling = (
        "fitted into {}×{}".format(*scale) if isinstance(scale, tuple) else f"scaled by {scale}"
    )
    print(f"Images are {scaling}, and trained on in crops of {crop[1]}×{crop[0]}.")
    print(f"The recipe is {draft.recipe if 'source' in draft.sets else 'that without a source'}.")
    print(f"Wrote {options.out}. Next: idpl-mmseg train {shlex.quote(options.out)}")
