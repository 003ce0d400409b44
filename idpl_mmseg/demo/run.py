"""Rendering the demo's data, training on it, and picturing the result."""

from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..datasets.images import viewable
from ..deploy import Predictor
from ..engine import train
from ..engine.config import shipped_configs
from ..engine.console import say
from ..errors import InputError
from ..store.files import write_png
from .scenes import PALETTE, render

_SETS = {"day": range(200), "dusk": range(100), "dusk_test": range(2000, 2050)}


def write_scenes(folder: Path) -> None:
    """`day` and `dusk_test` get `images` and `labels`. `dusk`, the target, gets no labels."""
    for name, seeds in _SETS.items():
        for seed in seeds:
            image, labels = render("day" if name == "day" else "dusk", seed)
            write_png(folder / name / "images" / f"{seed:04}.png", viewable(image))
            if name != "dusk":
                write_png(folder / name / "labels" / f"{seed:04}.png", labels, PALETTE)


def _before_and_after(work_dir: Path) -> np.ndarray:
    """A row each for a darker, a middling and a lighter test scene."""
    models = Predictor(work_dir / "warmup.pth"), Predictor(work_dir)
    scenes = sorted((render("dusk", s) for s in _SETS["dusk_test"]), key=lambda s: s[0].mean())
    colours, rows = np.array(PALETTE, np.uint8), []
    for image, labels in (scenes[len(scenes) * tenths // 10] for tenths in (1, 3, 6)):
        photo = viewable(image)
        tiles = [photo, *(colours[model(photo).classes] for model in models), colours[labels]]
        rows.append(np.pad(tiles, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=255))
    picture = np.vstack([np.hstack([*row]) for row in rows]).repeat(2, 0).repeat(2, 1)
    page = Image.fromarray(np.pad(picture, ((28, 0), (0, 0), (0, 0)), constant_values=255))
    for column, title in enumerate(("image", "before", "after", "truth")):
        ImageDraw.Draw(page).text((column * page.width // 4 + 4, 4), title, "black", font_size=18)
    return np.asarray(page)


def run_demo(work_dir: Path | None = None, seed: int = 0) -> Path:
    if work_dir is None:
        names = (Path("work_dirs", f"demo{number if number > 1 else ''}") for number in count(1))
        work_dir = next(name for name in names if not name.exists())
    elif work_dir.is_file() or (work_dir.exists() and any(work_dir.iterdir())):
        raise InputError(f"{work_dir} is not empty. Pass another --work-dir.")
    say("Rendering labelled streets by day, and unlabelled ones at dusk")
    write_scenes(work_dir / "data")
    options = {"data_root": str(work_dir.absolute() / "data"), "randomness.seed": seed}
    train(shipped_configs() / "idpl" / "demo.py", work_dir, options=options)
    write_png(work_dir / "before_after.png", _before_and_after(work_dir))
    say(f"Before and after: {work_dir / 'before_after.png'}")
    return work_dir
