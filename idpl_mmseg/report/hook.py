"""Saving each stage's pictures, and refreshing the report."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from ..engine.console import say
from ..errors import check_count
from ..store.samples import Picture
from .page import write_report
from .pictures import Photographer


@HOOKS.register_module()
class ReportHook(Hook):
    """After each stage: saves samples, rewrites `report.html`, and feeds the visualizer.

    Args:
        images: how many target images, and how many validation images, the gallery follows.
    """

    def __init__(self, images: int = 3) -> None:
        check_count("ReportHook's images", images)
        self.images = images

    @master_only
    def after_stage(self, runner: Runner, name: str) -> None:
        work_dir = runner.train_loop.work_dir
        if not work_dir.samples(name).is_complete:
            pictures = Photographer(runner.train_loop).take(self.images)
            work_dir.samples(name).write(pictures)
            _show_pictures(runner, pictures)
            _show_health(runner, work_dir.read_health())
        write_report(work_dir.folder)

    def after_train(self, runner: Runner) -> None:
        say(f"The report is {runner.train_loop.work_dir.report}")


def _show_pictures(runner: Runner, pictures: list[Picture]) -> None:
    rows: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for picture in pictures:
        rows[picture.group][picture.image].append(picture.pixels)
    for group, images in rows.items():
        for number, row in enumerate(images.values()):
            runner.visualizer.add_image(f"{group}_{number}", np.hstack(row), runner.iter)


def _show_health(runner: Runner, health: dict[str, Any]) -> None:
    classes, stage = health["classes"], health["stages"][-1]
    labels = stage["labels"] or {}

    def show(step: int, **figures: list[float] | None) -> None:
        scalars = {
            f"{figure}/{name}": value
            for figure, values in figures.items()
            if len(values or ()) == len(classes)
            for name, value in zip(classes, values or (), strict=True)
        }
        if scalars:
            runner.visualizer.add_scalars(scalars, step=step)

    show(
        runner.iter,
        predicted=stage["frequency"],
        kept=labels.get("kept"),
        threshold=labels.get("thresholds"),
    )
    if labels.get("agreement") is not None:
        runner.visualizer.add_scalar("label_agreement", labels["agreement"], runner.iter)
    for point in stage["curves"]:
        show(point["iteration"], **{key: v for key, v in point.items() if isinstance(v, list)})
