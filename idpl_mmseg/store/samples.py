"""`samples/<stage>/`: the small pictures that the report shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..errors import InputError
from .files import read_json, write_json, write_png


class Picture(NamedTuple):
    """One RGB picture of `image`, from the `group` of images that it is shown with."""

    group: str
    image: str
    kind: str
    pixels: np.ndarray


@dataclass(frozen=True)
class Samples:
    folder: Path

    @property
    def is_complete(self) -> bool:
        return (self.folder / "index.json").exists()

    def write(self, pictures: Sequence[Picture]) -> None:
        for number, picture in enumerate(pictures):
            write_png(self.folder / f"{number}.png", picture.pixels)
        write_json(self.folder / "index.json", {"pictures": [p[:3] for p in pictures]})

    def read(self) -> list[Picture]:
        if not self.is_complete:
            return []
        index = read_json(self.folder / "index.json")["pictures"]
        return [
            Picture(group, image, kind, self._pixels(n))
            for n, (group, image, kind) in enumerate(index)
        ]

    def _pixels(self, number: int) -> np.ndarray:
        try:
            with Image.open(self.folder / f"{number}.png") as image:
                return np.asarray(image)
        except OSError as error:
            raise InputError(f"Could not read a sample: {error}. Delete {self.folder}.") from error
