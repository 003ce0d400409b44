"""A run small enough for a second, and the ways that tests start it."""

import copy
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from mmengine.config import ConfigDict
from mmseg.registry import MODELS
from PIL import Image

import idpl_mmseg
from idpl_mmseg.cli import main
from idpl_mmseg.datasets import Batch, Crops
from idpl_mmseg.demo.scenes import render
from idpl_mmseg.engine.config import load_config, shipped
from idpl_mmseg.store import Checkpoints

ROOT = Path(__file__).parents[1]
CONFIGS = ROOT / "configs"
CLASSES = 9
# Real data, for a few tests that are skipped without it.
SHARED = Path(os.getenv("IDPL_TEST_DATA", ROOT / "data/reference"))

# The demo's segmentor, with IDPL's terms alone.
MODEL = shipped("idpl/demo.py")["model"] | {"restyle": 0}
del MODEL["uda"]["mixed"]
EVERY_TERM = shipped("idpl/gta2cs.py")["model"]["uda"] | {
    "anchor": dict(type="AnchorLoss"),
    "mixed": dict(type="ConsistencyLoss", mix=True, hidden=0.5, block=8, rebalance=0.5),
    "source_overlap": dict(type="OverlapLoss"),
    "target_overlap": dict(type="OverlapLoss", domain="target"),
    "mixed_labels": dict(type="ConsistencyLoss", mix=True, labels="round"),
}


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def read(path):
    with Image.open(path) as image:
        return np.array(image)


def write_streets(root):
    """The demo's layout with a few scenes of 128×96, and with the target's masks too."""
    for name, seeds in {"day": range(12), "dusk": range(7), "dusk_test": range(50, 53)}.items():
        for seed in seeds:
            image, labels = render(name.partition("_")[0], seed)
            save(root / name / "images" / f"{seed}.png", image[..., ::-1])
            save(root / name / "labels" / f"{seed}.png", labels)
    return root


@dataclass
class Tiny:
    """The demo's config, cut down to a warm-up of 4 steps and two rounds of 3."""

    data: Path
    folder: Path

    def config(self, options=None, report=False):
        short = {"warmup_iters": 4, "rounds": 2, "round_iters": 3}
        settings = {
            "data_root": str(self.data),
            "train_dataloader.batch_size": 2,
            "custom_hooks.0.batch_size": 2,
            **{f"train_cfg.{key}": value for key, value in short.items()},
        }
        config = load_config(CONFIGS / "idpl/demo.py", settings)
        config.model = copy.deepcopy(MODEL)
        config.merge_from_dict(options or {})
        if not report:
            config.default_hooks.report = None
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / "tiny.py"
        path.write_text(config.pretty_text, "utf-8")
        return path

    def train(self, options=None, name="run", report=False, **arguments):
        return idpl_mmseg.train(self.config(options, report), self.folder / name, **arguments)


def cli(*arguments):
    return main([*map(str, arguments)])


def start(*arguments, env=None, program=sys.executable, **options):
    """A Python process that finds the package of this checkout."""
    paths = os.pathsep.join(filter(None, [str(ROOT), str(ROOT / "tests"), os.getenv("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, **(env or {})}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([program, *map(str, arguments)], env=environment, **output, **options)


def finish(process, code=0):
    try:
        output, _ = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == code, output
    return output


def weights(work_dir):
    return torch.load(Checkpoints(Path(work_dir)).latest(), weights_only=True)["state_dict"]


def same_weights(one, other):
    first, second = weights(one), weights(other)
    return first.keys() == second.keys() and all(first[k].equal(second[k]) for k in first)


def summary(work_dir):
    return json.loads((work_dir / "summary.json").read_text("utf-8"))


def build(**changes):
    """The demo's segmentor."""
    torch.manual_seed(0)
    model = MODELS.build(ConfigDict(MODEL | changes))
    model.init_weights()
    return model


def random_batch(classes=CLASSES, count=2, size=(64, 64), is_split=True):
    """Blocky labels for both domains, with the target's top rows ignored."""

    def crops(ignored_rows):
        coarse = torch.randint(classes, (count, 4, 4), dtype=torch.uint8)
        labels = coarse.repeat_interleave(size[0] // 4, 1).repeat_interleave(size[1] // 4, 2)
        labels[:, :ignored_rows] = 255
        images = torch.randint(256, (count, 3, *size), dtype=torch.uint8)
        return Crops(images, labels, torch.ones_like(labels, dtype=torch.bool))

    torch.manual_seed(1)
    return Batch({"source": crops(0), "target": crops(16)}, is_split)


def total_loss(outputs):
    return sum(value for name, value in outputs.items() if ".loss" in name)
