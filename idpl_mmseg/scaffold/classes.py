"""Working out the classes from the masks, when there is no class table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ..core import MAX_CLASSES
from ..datasets.class_table import ClassTable
from ..datasets.labels import Key, Mask
from ..errors import InputError, some
from ..parallel import in_threads

_REMEDY = "Pass --classes with a table of the columns name,value or name,r,g,b."


class _Contents(NamedTuple):
    readings: list[list[Key]]
    counts: list[int]
    is_colour_palette: bool


def _contents(path: str) -> _Contents:
    if path.lower().endswith((".jpg", ".jpeg")):
        raise InputError(f"{path}: JPEG blurs a mask's values. Save the masks as PNG.")
    mask = Mask.read(path)
    if len(mask.present) > MAX_CLASSES + 1:
        raise InputError(
            f"{path}: has {len(mask.present)} different values, too many for classes. Check that "
            "the folder holds masks, saved without smoothing."
        )
    shows_colours = any(len(set(key)) > 1 for key in mask.readings[-1] if isinstance(key, tuple))
    return _Contents(mask.readings, mask.counts.tolist(), shows_colours and len(mask.readings) > 1)


def _tally(masks: Sequence[_Contents]) -> Counter[Key]:
    """Pixels by key, with each file read so that the files agree."""
    shown = {pair for m in masks if m.is_colour_palette for pair in zip(*m.readings, strict=True)}
    # An optimiser numbers each file's colours anew, and then only the colours mean anything.
    is_renumbered = any(len({pair[side] for pair in shown}) < len(shown) for side in (0, 1))
    by_colour = is_renumbered or any(len(mask.readings) == 1 for mask in masks)
    pixels = Counter[Key]()
    for mask in sorted(masks, key=lambda mask: len(mask.readings)):
        readings = [r for r in mask.readings if isinstance(r[0], tuple) == by_colour]
        best = min(readings, key=lambda reading: len(set(reading) - pixels.keys()))
        pixels.update(dict(zip(best, mask.counts, strict=True)))
    return pixels


def _ignored_value(values: list[int], folder: object) -> int | None:
    """White marks pixels to ignore, unless it is the foreground or may be one grey among others."""
    if len(values) == 2 or values[-1] not in {255, 65535}:
        return None
    if min(b - a for a, b in pairwise(values)) >= 16:
        raise InputError(
            f"{folder}: holds {some(values)}, where {values[-1]} may be a class or mark pixels to "
            f"ignore. {_REMEDY}"
        )
    return values[-1]


def infer_classes(masks: Sequence[str], folder: object) -> ClassTable:
    contents = [*in_threads(_contents, masks)]
    keys = sorted(pixels := _tally(contents))
    if keys == [0, 1, 255] and not any({1, 255} <= {*mask.readings[0]} for mask in contents):
        raise InputError(
            f"{folder}: some masks hold 1 and others 255, which may be one class. {_REMEDY}"
        )
    if len(keys) < 2:
        raise InputError(f"{folder}: its masks hold only {keys[0]}. Give two classes or more.")
    if len(keys) > 32 and sum(n for _, n in pixels.most_common(2)) > 0.9 * pixels.total():
        raise InputError(
            f"{folder}: holds {len(keys)} values, nearly all of them rare, as smoothed edges do. "
            f"Save the masks without smoothing. If they are classes: {_REMEDY}"
        )
    ignored = _ignored_value([key for key in keys if isinstance(key, int)] or [0], folder)
    if len(keys) == 2 and keys[0] in {0, (0, 0, 0)}:
        names = ["background", "foreground"]
    else:
        names = [f"class {k}" if isinstance(k, int) else f"#{bytes(k).hex()}" for k in keys]
    rows = [
        ("ignore" if key == ignored else name, key) for name, key in zip(names, keys, strict=True)
    ]
    return ClassTable.of(rows, folder)
