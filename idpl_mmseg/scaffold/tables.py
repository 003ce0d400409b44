"""Settling each set's class table, from the user's files, the masks and any trained model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core import IGNORE
from ..datasets.class_table import ClassTable
from ..datasets.labels import LabelEncoding
from ..deploy.trained import Trained
from ..errors import InputError
from .classes import infer_classes
from .folders import Folders


def _in_model_order(path: str | Path, names: Sequence[str], origin: object) -> ClassTable:
    """Rows are matched by name, or else by position where no name contradicts that."""
    table = ClassTable.read(path)
    given, known = ([name.casefold() for name in side] for side in (table.classes, names))
    if {*given} <= {*known}:
        return table.with_classes(names, path)
    if len(given) != len(known) or any(n in known and known[i] != n for i, n in enumerate(given)):
        raise InputError(
            f"{path}: does not fit {origin}, which predicts {', '.join(names)}. Use those names."
        )
    return table


def _as_trained(names: Sequence[str], trained: Trained, masked: Folders | None) -> ClassTable:
    """The encoding that the model learned from, or else the one that MMSeg would assume."""
    if trained.encoding:
        return ClassTable(tuple(names), LabelEncoding(trained.encoding).ids)
    first = int(bool(trained.metainfo.get("reduce_zero_label")))
    ids = {0: IGNORE, IGNORE: IGNORE} | {first + c: c for c in range(len(names))}
    if (
        masked
        and len(names) == 2
        and {*infer_classes(masked.masks, masked.label_folder).ids} == {0, 255}
    ):
        ids = {0: 0, 255: 1}
    return ClassTable(tuple(names), LabelEncoding(ids.items()).ids)


def class_tables(
    sets: dict[str, Folders],
    classes: str | Path | None,
    val_classes: str | Path | None,
    trained: Trained | None,
    model: dict[str, Any],
) -> dict[str, ClassTable]:
    if trained:
        count = model["decode_head"].get("num_classes") or 0
        names = trained.metainfo.get("classes") or [f"class {c}" for c in range(count)]
        masked = next((folders for folders in sets.values() if folders.masks), None)
        table = (
            _in_model_order(classes, names, trained.path)
            if classes
            else _as_trained(names, trained, masked)
        )
    elif classes:
        table = ClassTable.read(classes)
    else:
        table = infer_classes(sets["source"].masks, sets["source"].label_folder)
    other = table
    if val_classes:
        other = ClassTable.read(val_classes).with_classes(table.classes, val_classes)
    return {"source": table, "target": other, "val": other}
