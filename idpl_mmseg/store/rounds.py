"""The round store: `rounds/N/`, with one round's pseudo labels, thresholds and split."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..errors import InputError
from .files import Palette, read_csv, read_json, write_csv, write_json, write_png


@dataclass(frozen=True)
class RoundStore:
    """Images go by their name: the path below the target folder, without its suffix."""

    folder: Path

    @property
    def is_complete(self) -> bool:
        return (self.folder / "meta.json").exists()

    @property
    def has_labels(self) -> bool:
        return (self.folder / "labels").is_dir()

    def write_labels(self, name: str, labels: np.ndarray, palette: Palette) -> None:
        write_png(self.folder / "labels" / f"{name}.png", labels, palette)

    def read_labels(self, name: str) -> np.ndarray:
        path = self.folder / "labels" / f"{name}.png"
        try:
            with Image.open(path) as image:
                return np.asarray(image)
        except OSError as error:
            raise InputError(
                f"Could not read the pseudo labels {path}: {error}. "
                f"Delete {self.folder} and pass --resume to label the target again."
            ) from error

    def write_thresholds(
        self, names: Sequence[str], classes: Sequence[str], thresholds: np.ndarray
    ) -> None:
        rows = ([name, *row.round(5)] for name, row in zip(names, thresholds, strict=True))
        write_csv(self.folder / "thresholds.csv", ["image", *classes], rows)

    def write_subdomains(
        self, names: Sequence[str], coefficients: Iterable[float], easy: Iterable[bool]
    ) -> None:
        rows = (
            (name, round(coefficient, 5), "easy" if is_easy else "hard")
            for name, coefficient, is_easy in zip(names, coefficients, easy, strict=True)
        )
        write_csv(self.folder / "subdomains.csv", ["image", "coefficient", "subdomain"], rows)

    def read_thresholds(self, most: int) -> np.ndarray:
        """About `most` evenly spaced rows: the image's place, then each class's threshold."""
        rows = read_csv(self.folder / "thresholds.csv")
        places = range(0, len(rows), max(1, len(rows) // most))
        return np.array([[place, *rows[place][1:]] for place in places], float)

    def read_subdomains(self) -> dict[str, tuple[float, bool]]:
        """Each image's coefficient and whether it is easy. Empty if the round has no split."""
        path = self.folder / "subdomains.csv"
        rows = read_csv(path) if path.exists() else []
        return {name: (float(score), side == "easy") for name, score, side in rows}

    def finish(self, meta: dict[str, Any]) -> None:
        write_json(self.folder / "meta.json", meta)

    def read_meta(self) -> dict[str, Any]:
        return read_json(self.folder / "meta.json")

    def prune(self) -> None:
        shutil.rmtree(self.folder / "labels", ignore_errors=True)
