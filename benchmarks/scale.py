"""Time each command on a small and a tenfold larger input, and write docs/speed.md's table.

Each runs in a process of its own, so start-up is included and its peak memory can be read.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from idpl_mmseg.engine.config import shipped_configs

from . import generated, pages
from .machine import hardware

_COUNTS = (3000, 30000)
_NO_VALIDATION = [f"val_{key}=None" for key in ("cfg", "dataloader", "evaluator")]


# The process reads its own peak: the figure that a parent is given starts from the parent's.
_COMMAND = """
import atexit, pathlib, runpy
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
runpy.run_module("idpl_mmseg", run_name="__main__")
"""


def measure(*arguments: object) -> str:
    """The time and the peak memory of one `idpl-mmseg` command. Needs Linux."""
    command, began = [sys.executable, "-c", _COMMAND, *map(str, arguments)], time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    peak = int(done.stdout.partition("VmHWM:")[2].split()[0]) * 1024
    return f"{time.perf_counter() - began:.1f} s, {peak / 1e9:.2f} GB"


def _train(data: Path, work_dir: Path, *options: str) -> str:
    """One step, a labelling pass with its split, and one more step."""
    short = ("warmup_iters=1", "rounds=1", "round_iters=1")
    settings = [f"data_root={data}", *_NO_VALIDATION, *(f"train_cfg.{s}" for s in short), *options]
    config = shipped_configs() / "idpl/demo.py"
    return measure("train", config, "--work-dir", work_dir, "--cfg-options", *settings)


def many_images(folder: Path, count: int) -> Iterator[tuple[str, str]]:
    day, run, config = folder / "day", folder / "run", folder / "my.py"
    generated.write_set(day / "images/{}.png", day / "labels/{}.png", count // 10, (128, 96))
    generated.write_set(folder / "dusk/images/{}.png", None, count, (128, 96))
    source = ["--source-images", day / "images", "--source-labels", day / "labels"]
    yield "`--help`", measure("--help")
    yield (
        "`init`",
        measure("init", *source, "--target-images", folder / "dusk/images", "-o", config),
    )
    yield "`check`", measure("check", config)
    yield "`train`: label and split", _train(folder, run)
    yield "`train --resume`, finished", _train(folder, run, "resume=True")
    yield "`report`", measure("report", run)
    yield "`export`", measure("export", run, "-o", folder / "export")
    stored = sum(path.stat().st_size for path in (run / "rounds/1").rglob("*.*"))
    yield "size of the round store", f"{stored / 1e6:.1f} MB"
    yield "size of `report.html`", f"{(run / 'report.html').stat().st_size / 1e6:.1f} MB"


def one_large_image(folder: Path) -> list[tuple[str, str]]:
    day, images = folder / "day", folder / "dusk/images"
    generated.write_set(day / "images/{}.png", day / "labels/{}.png", 8, (128, 96))
    generated.write_set(images / "{}.png", None, 2, (6000, 6000))
    return [
        ("`train`: label and split", _train(folder, folder / "run")),
        ("`predict`", measure("predict", folder / "run", images, "-o", folder / "masks")),
    ]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        small, large = (dict(many_images(Path(folder, str(n)), n)) for n in _COUNTS)
        tiles = one_large_image(Path(folder, "tiles"))
    header = ["", *(f"{count:,} target images" for count in _COUNTS)]
    parts = [
        f"On {hardware()}.",
        pages.table(header, ([name, small[name], large[name]] for name in small)),
        pages.table(["", "two images of 6000×6000"], tiles),
    ]
    print(text := "\n\n".join(parts))
    pages.publish("speed.md", "scale", text)


if __name__ == "__main__":
    main()
