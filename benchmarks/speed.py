"""Time each fast path beside its reference, on generated data, and write docs/speed.md's tables.

It needs no network. On a GPU it times the GTA5 configs at full size, and on a CPU CamVid's.
"""

from __future__ import annotations

import argparse
import contextlib
import gc
import io
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmseg.apis import init_model

from idpl_mmseg import PLDGHook, Predictor, export, predict
from idpl_mmseg.core import DynamicThresholds
from idpl_mmseg.core.resampling import resize
from idpl_mmseg.engine import AdaptationRunner
from idpl_mmseg.engine.config import load_config, shipped_configs
from idpl_mmseg.engine.round import Round
from idpl_mmseg.models.inference import padded

from . import generated, pages, references
from .machine import hardware, precision
from .timing import peak_bytes, seconds, side_by_side

Row = tuple[str, str, str, str, str]
_CITYSCAPES_IMAGES = 2975


def _row(what: str, ours: float, theirs: float, unit: str, target: float) -> Row:
    """A target of 2 or more is a speed-up to reach, and a lower one a cost to stay under."""
    ratio, wording = (theirs / ours, "× faster") if target >= 2 else (ours / theirs, "×")
    verdict = "met" if (ratio >= target if target >= 2 else ratio <= target) else "**missed**"
    figures = (f"{float(f'{value:.3g}'):g} {unit}" for value in (ours, theirs))
    return (what, next(figures), next(figures), f"{ratio:.2f}{wording}", f"{target:g}×, {verdict}")


def thresholding() -> Row:
    coarse = torch.randn(1, 19, 20, 40, generator=torch.Generator().manual_seed(0))
    logits, threads = resize(coarse * 6, (640, 1280)), torch.get_num_threads()
    torch.set_num_threads(1)
    ours, theirs = side_by_side(
        lambda: DynamicThresholds(19).label(logits),
        lambda: references.label_with_numpy(logits[0], np.full(19, 0.9)),
    )
    torch.set_num_threads(threads)
    return _row("thresholding, one CPU thread", 1e3 * ours, 1e3 * theirs, "ms", 20)


class Bench:
    """A shipped config, with random weights, brought to its first round."""

    def __init__(self, name: str, roots: Mapping[str, Any], folder: Path) -> None:
        path = shipped_configs() / "idpl" / f"{name}.py"
        self.schedule = load_config(path).train_cfg
        short = dict(warmup_iters=1, align_share=0, rounds=1, round_iters=1)
        options = {f"train_cfg.{key}": value for key, value in short.items()}
        config = load_config(path, {**roots, **options, "model.pretrained": None}, folder)
        config.val_dataloader = config.val_cfg = config.val_evaluator = None
        config.default_hooks.report = None
        self.runner, self.folder = AdaptationRunner.from_cfg(config), folder
        self.runner.train()
        self.loop = self.runner.train_loop
        self.loop.iter -= 1

    def _train(self, batches: Any) -> None:
        self.runner.model.train()
        for batch in batches:
            self.loop.step(batch)

    def label(self) -> None:
        self.loop.enter_eval()
        stores = map(self.loop.work_dir.round, (2, 1))
        self.runner.call_hook("before_round", round=Round(2, *stores))

    def labelling(self) -> Row:
        model, count = self.loop.model, len(self.loop.data.names)
        hook = next(hook for hook in self.runner.hooks if isinstance(hook, PLDGHook))
        images = torch.stack([*map(hook.target.images, range(hook.batch_size))])
        inputs = padded(model, model.normalise(images.to(self.loop.device)))

        def forward() -> None:
            with torch.no_grad(), self.loop.autocast():
                for _ in range(count // hook.batch_size):
                    model(inputs)

        ours, theirs = side_by_side(self.label, forward, repeats=1)
        return _row(f"labelling pass, {count} images", ours, theirs, "s", 1.15)

    def steps(self) -> Iterator[Row]:
        """On one pass's worth of crops, so that accumulation flatters neither side."""
        loop, model = self.loop, self.loop.model
        batch = loop.batches()[0].parts(loop.crops_per_pass)[0]
        count = sum(len(crops.images) for crops in batch.crops.values())
        tuned, stock = (
            references.supervised_step(
                model.plain_config, batch.crops["source"], count, loop.device, d
            )
            for d in (loop.dtype, None)
        )
        times = side_by_side(lambda: self._train([batch]), tuned, stock, calls_per_turn=4)
        ours, same, plain = (1e3 * time for time in times)
        yield _row("IDPL step, time", ours, same, "ms", 1.15)
        memory = [peak_bytes(call) / 2**20 for call in (lambda: self._train([batch]), tuned)]
        yield _row("IDPL step, peak memory", memory[0], memory[1], "MiB", 1.2)
        yield _row("IDPL step against stock defaults", ours, plain, "ms", 2)

    def step_times(self, steps: int) -> tuple[float, float]:
        """Seconds per step on batches from files, and on batches that are in memory already."""
        # Enough steps go first to use up what the workers have loaded ahead.
        ahead = 2 * self.loop.num_workers + 8
        with self.loop.stream(range(2 * ahead + steps)) as stream:
            ready = [*islice(stream, 8)]
            self._train(ready[:2])
            for _ in islice(stream, ahead - 8):
                pass
            live = seconds(lambda: self._train(islice(stream, steps))) / steps
        return live, seconds(lambda: self._train(ready * 2)) / 16

    def waiting(self, steps: int) -> Row:
        live, ready = self.step_times(steps)
        limit = 1.1 if self.loop.device.type == "cuda" else 1.05
        return _row("step with loading", 1e3 * live, 1e3 * ready, "ms", limit)

    def predicting(self) -> Row:
        config, weights = export(self.folder, self.folder / "export")
        stock, predictor = (
            init_model(str(config), str(weights), str(self.loop.device)),
            Predictor(self.folder),
        )
        images = self.folder / "images"
        images.mkdir()
        for index in range(48):
            (images / f"{index}.png").hardlink_to(self.loop.data.target_path(index))
        ours, theirs = side_by_side(
            lambda: predict(predictor, images, self.folder / "ours"),
            lambda: references.predict_in_a_loop(stock, images, self.folder / "theirs"),
            repeats=1,
        )
        return _row("`predict`, 48 images", ours, theirs, "s", 2)

    def full_run(self) -> list[str]:
        """Steps per second, peak GPU memory, images labelled per second, and projected hours."""
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        step, rate = self.step_times(20)[0], len(self.loop.data.names) / seconds(self.label)
        plan = self.schedule
        total = (plan.warmup_iters + plan.rounds * plan.round_iters) * step
        total += plan.rounds * _CITYSCAPES_IMAGES / rate
        peak = torch.cuda.max_memory_reserved() / 1e9
        return [f"{1 / step:.1f}", f"{peak:.1f} GB", f"{rate:.0f}", f"{total / 3600:.1f}"]


def measure(folder: Path) -> str:
    on_gpu, runs = torch.cuda.is_available(), []
    if on_gpu:
        names, roots = ["gta2cs", "gta2cs_plus"], generated.gta5_and_cityscapes(folder, 400)
    else:
        names, roots = ["camvid_day2dusk"], generated.camvid(folder, 64)
    rows = [thresholding()]
    for name in names:
        bench = Bench(name, roots, folder / name)
        if on_gpu:
            runs.append([f"`{name}.py`", *bench.full_run()])
        if name == names[0]:
            rows += [bench.labelling(), *bench.steps(), bench.waiting(30), bench.predicting()]
        del bench
        gc.collect()
    parts = [
        f"`{names[0]}.py` on {hardware()}, with torch {torch.__version__} and "
        f"{torch.get_num_threads()} CPU threads.",
        pages.table(["", "ours", "reference", "ratio", "goal"], rows),
    ]
    header = ["", "steps/s", "peak memory", "images labelled/s", "full run, hours"]
    return "\n\n".join([*parts, pages.table(header, runs)] if runs else parts)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        text = measure(Path(folder))
    print(text)
    pages.publish("speed.md", "gpu" if torch.cuda.is_available() else f"cpu {precision()}", text)


if __name__ == "__main__":
    main()
