"""Predicted masks. Each is signed, so that a rerun replaces ours and never a user's own labels."""

from __future__ import annotations

import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import InputError
from .files import write_png


def _signature(pixels: np.ndarray) -> str:
    """It depends on the pixels, so a prediction that was corrected by hand counts as a label."""
    return f"idpl-mmseg {zlib.crc32(pixels.tobytes()):08x}"


def check_replaceable(path: Path) -> None:
    if not path.is_file():
        return
    try:
        with Image.open(path) as image:
            is_ours = image.info.get("Software") == _signature(np.asarray(image))
    except OSError:
        is_ours = False
    if not is_ours:
        raise InputError(f"{path} exists, and is no earlier prediction. Write to another folder.")


def write_prediction(path: Path, pixels: np.ndarray) -> None:
    write_png(path, pixels, software=_signature(pixels))
