"""Atomic writing, and the three kinds of small file: JSON, CSV and label PNG."""

from __future__ import annotations

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ..errors import InputError

FORMAT = 1
Palette = Sequence[Sequence[int]]


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except (OSError, RuntimeError) as error:
        # torch.save reports a failed write as a RuntimeError, with the OSError behind it.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError):
            raise
        raise InputError(
            f"Could not write {path}: {cause.strerror or cause}. Earlier files are intact. "
            "Free some space or mend the permissions, then run again (training: with --resume)."
        ) from error


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode(errors="surrogateescape"))


def check_format(path: Path, found: int) -> None:
    if found > FORMAT:
        raise InputError(f"{path} has format {found}, newer than {FORMAT}. Upgrade idpl-mmseg.")


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **content}, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it or delete it.") from error
    check_format(path, content["format"])
    return content


def _as_text(cell: object) -> object:
    """Keep a spreadsheet from reading a name as a formula."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r", "'"))
    return f"'{cell}" if risky else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with atomic(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
        writer = csv.writer(text)
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)
        text.detach()


def read_csv(path: Path) -> list[list[str]]:
    """The rows under the header."""
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        return [[cell.removeprefix("'") for cell in row] for row in csv.reader(file)][1:]


def write_png(
    path: Path, pixels: np.ndarray, palette: Palette | None = None, software: str = "idpl-mmseg"
) -> None:
    """Write uint8 grey or RGB pixels; with a `palette`, ids that show in their class's colour."""
    image, text = Image.fromarray(pixels), PngInfo()
    text.add_text("Software", software)
    if palette is not None:
        # A palette shorter than 256 would make Pillow drop the high bits of 255.
        colours = np.zeros((256, 3), np.uint8)
        colours[: len(palette)] = palette
        image.putpalette(colours.tobytes())
    with atomic(path) as file:
        image.save(file, "PNG", compress_level=1, pnginfo=text)
