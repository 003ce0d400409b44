"""Predicting files and folders into a folder of masks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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
from ..parallel import ahead, in_threads, stackable
from ..store.predictions import check_replaceable, write_prediction
from .predictor import PREDICTS_NAN, Predictor, Segmentation

_BATCH_IMAGES, _BATCH_PIXELS = 4, 2**20


@dataclass
class Outcome:
    """The mask written for each image, and the reason for each image that failed."""

    masks: dict[Path, Path] = field(default_factory=dict)
    failures: dict[Path, str] = field(default_factory=dict)

    def fail(self, path: Path, reason: str) -> None:
        self.failures[path] = f"{path}: {reason.removeprefix(f'{path}: ')}"


class _Job(NamedTuple):
    path: Path
    name: str
    pixels: np.ndarray
    scaled: Tensor

    def sizes(self) -> list[tuple[int, ...]]:
        return [self.pixels.shape[:2], self.scaled.shape[1:]]


type _Done = list[tuple[_Job, Segmentation | None]]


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
                outcome.fail(given, "holds no image. Check the path.")
        else:
            files = {f"{given.stem}.": given}
        for file, path in files.items():
            if (other := named.setdefault(stem(file), path)) != path:
                outcome.fail(path, f"has the name of {other}. Predict it apart.")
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
        try:
            pixels, _ = predictor.image_format.read(named[name])
            return _Job(named[name], name, pixels, predictor.scaled(pixels))
        except InputError as error:
            outcome.fail(named[name], str(error))
            bar.update()
            return None

    def segment(jobs: Sequence[_Job]) -> _Done:
        results = predictor.segment([job.scaled for job in jobs], jobs[0].pixels.shape[:2])
        return [*zip(jobs, results, strict=True)]

    def write(file: str, pixels: np.ndarray, result: Segmentation) -> Path:
        write_prediction(out / file, result.classes if ids is None else ids[result.classes])
        if overlays:
            painted = viewable(pixels) // 2 + colours[result.classes] // 2
            write_prediction(out / "overlays" / file, painted)
        if confidence:
            write_prediction(out / "confidence" / file, result.confidence)
        return out / file

    def write_all(done: _Done) -> dict[Path, Path]:
        masks = {}
        for job, result in done:
            if result:
                masks[job.path] = write(f"{job.name}.png", job.pixels, result)
            else:
                outcome.fail(job.path, PREDICTS_NAN)
            bar.update()
        return masks

    # One batch ahead on each side keeps the model busy, and large images within memory.
    threads = 1 if predictor.device.type == "cpu" else 4
    with progress("predict", len(named), "image") as bar:
        jobs = in_threads(read, named, threads) if threads > 1 else map(read, named)
        batches = ahead(stackable(filter(None, jobs), _Job.sizes, _BATCH_IMAGES, _BATCH_PIXELS))
        for masks in in_threads(write_all, map(segment, batches), threads):
            outcome.masks |= masks

    return outcome
