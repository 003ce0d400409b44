"""Predicting files and folders into a folder of masks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..datasets.benchmarks import CITYSCAPES_CLASSES, CITYSCAPES_IDS
from ..datasets.images import viewable
from ..datasets.pairing import list_files, stem
from ..engine.console import progress
from ..errors import InputError, some
from ..parallel import in_threads
from ..store.predictions import check_replaceable, write_prediction
from .predictor import Predictor, Segmentation


@dataclass
class Outcome:
    """The mask written for each image, and the reason for each image that failed."""

    masks: dict[Path, Path] = field(default_factory=dict)
    failures: dict[Path, str] = field(default_factory=dict)

    @contextmanager
    def noting(self, path: Path) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.failures[path] = f"{path}: {str(error).removeprefix(f'{path}: ')}"


class _Job(NamedTuple):
    path: Path
    name: str
    pixels: np.ndarray
    scaled: Tensor


def _find(inputs: Iterable[Path], out: Path, outcome: Outcome) -> dict[str, Path]:
    """Each image by the name that its outputs take."""
    named: dict[str, Path] = {}
    for given in inputs:
        if given.is_dir():
            if given.resolve() == out.resolve():
                raise InputError(f"{out} holds the images. Write the masks to another folder.")
            files = {file: given / file for file in list_files(given)}
            if out.resolve().is_relative_to(given.resolve()):
                inner = out.resolve().relative_to(given.resolve())
                files = {f: p for f, p in files.items() if not Path(f).is_relative_to(inner)}
            if not files:
                outcome.failures[given] = f"{given}: holds no image. Check the path."
        else:
            files = {f"{given.stem}.": given}
        for file, path in files.items():
            if (other := named.setdefault(stem(file), path)) != path:
                outcome.failures[path] = f"{path}: has the name of {other}. Predict it apart."
    return named


def _check_no_overwrite(named: dict[str, Path], out: Path) -> None:
    folders = out, out / "overlays", out / "confidence"
    [*in_threads(check_replaceable, (folder / f"{n}.png" for folder in folders for n in named))]


def _cityscapes_ids(classes: list[str]) -> np.ndarray:
    if unknown := [name for name in classes if name not in CITYSCAPES_CLASSES]:
        raise InputError(f"Cityscapes has no id for {some(unknown)}. Leave out --cityscapes-ids.")
    return np.array([CITYSCAPES_IDS[CITYSCAPES_CLASSES.index(name)] for name in classes], np.uint8)


def predict(
    model: str | Path | Predictor,
    images: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    overlays: bool = False,
    confidence: bool = False,
    cityscapes_ids: bool = False,
) -> Outcome:
    """Write `out/<relative stem>.png` with each image's class ids. A bad file costs no other.

    Args:
        model: a work dir, an export folder, a checkpoint or a `Predictor`.
        images: files or folders.
        overlays: also paint the classes over each image, under `out/overlays`.
        confidence: also write the top probability, from 0 to 255, under `out/confidence`.
        cityscapes_ids: write the label ids that Cityscapes' benchmark server takes.
    """
    out, outcome = Path(out), Outcome()
    named = _find(map(Path, [images] if isinstance(images, str | Path) else images), out, outcome)
    _check_no_overwrite(named, out)
    predictor = model if isinstance(model, Predictor) else Predictor(model)
    ids = _cityscapes_ids(predictor.classes) if cityscapes_ids else None
    colours = np.array(predictor.palette, np.uint8)

    def read(name: str) -> _Job | None:
        with outcome.noting(named[name]):
            pixels, _ = predictor.image_format.read(named[name])
            return _Job(named[name], name, pixels, predictor.scaled(pixels))
        return None

    def segment(jobs: Iterable[_Job | None]) -> Iterator[tuple[_Job, Segmentation]]:
        with progress("predict", len(named), "image") as bar:
            for job in jobs:
                if job:
                    with outcome.noting(job.path):
                        yield job, predictor.segment(job.scaled, job.pixels.shape[:2])
                bar.update()

    def write(done: tuple[_Job, Segmentation]) -> tuple[Path, Path]:
        (job, result), file = done, f"{done[0].name}.png"
        write_prediction(out / file, result.classes if ids is None else ids[result.classes])
        if overlays:
            write_prediction(
                out / "overlays" / file, viewable(job.pixels) // 2 + colours[result.classes] // 2
            )
        if confidence:
            write_prediction(out / "confidence" / file, result.confidence)
        return job.path, out / file

    # One image ahead on each side keeps the model busy, and large images within memory.
    threads = 1 if predictor.device.type == "cpu" else 4
    outcome.masks.update(in_threads(write, segment(in_threads(read, named, threads)), threads))
    return outcome
