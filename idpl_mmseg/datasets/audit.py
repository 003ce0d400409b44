"""Reading a run's data as training would, and collecting every problem instead of the first."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from mmseg.registry import DATASETS

from ..core import IGNORE
from ..errors import InputError
from ..parallel import in_threads
from .domains import evenly_spaced, loaders_of
from .folder import FolderDataset, Sample
from .labels import class_counts


@dataclass
class Audit:
    """What was found in the data.

    Attributes:
        images: how many were read, by set.
        pixels: the count of each class, for each set with masks.
        problems: one line each, starting with the file.
    """

    classes: tuple[str, ...] = ()
    images: dict[str, int] = field(default_factory=dict)
    pixels: dict[str, np.ndarray] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


class _Finding(NamedTuple):
    digest: bytes | None
    counts: np.ndarray | int
    problems: list[str]


def _inspect(dataset: Any, labelled: bool, record: Sample) -> _Finding:
    digest, counts, problems, sample = None, 0, [], dict(record)
    load_image, *load_labels = loaders_of(dataset)
    try:
        sample = load_image(sample)
        digest = hashlib.sha1(np.ascontiguousarray(sample["img"]), usedforsecurity=False).digest()
    except (InputError, OSError, AssertionError) as error:
        problems.append(_naming(record["img_path"], error))
    if not labelled or "seg_map_path" not in record:
        return _Finding(digest, counts, problems)
    try:
        if digest:
            for step in load_labels:
                sample = step(sample)
            return _Finding(digest, class_counts(sample["gt_seg_map"]), problems)
        if isinstance(dataset, FolderDataset):
            dataset.read_labels(record["seg_map_path"])
    except (InputError, OSError) as error:
        problems.append(_naming(record["seg_map_path"], error))
    return _Finding(digest, counts, problems)


def _naming(path: str, error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{path}: unreadable ({error})."


def _records(dataset: Any, problems: list[str]) -> list[Sample]:
    if not isinstance(dataset, FolderDataset):
        return [*map(dataset.get_data_info, range(len(dataset)))]
    records, unpaired = dataset.survey()
    problems += unpaired
    return records


def _within(budget: int, records: list[Sample]) -> list[Sample]:
    """Evenly spaced records whose images take about `budget` bytes."""
    first = records[0]["img_path"]
    size = os.path.getsize(first) if os.path.exists(first) else 0
    return [records[i] for i in evenly_spaced(len(records), min(64, budget // (size + 1) + 1))]


def audit(sets: Mapping[str, tuple[Any, bool]], budget: int | None = None) -> Audit:
    """Read the sets, given by name as (a dataset or its config, whether its masks are used).

    With a `budget` of bytes for each set, only a sample of built datasets is read.
    """
    found, digests = Audit(), dict[str, dict[bytes, str]]()
    for name, (given, labelled) in sets.items():
        try:
            lazily = isinstance(given, Mapping)
            dataset = DATASETS.build({**given, "lazy_init": True}) if lazily else given
            records = _records(dataset, found.problems if lazily else [])
        except InputError as error:
            found.problems.append(str(error))
            continue
        found.classes = found.classes or tuple(dataset.metainfo.get("classes", ()))
        records = _within(budget, records) if budget and records else records
        found.images[name], digests[name] = len(records), {}
        total = np.zeros(IGNORE + 1, np.int64)
        findings = in_threads(partial(_inspect, dataset, labelled), records)
        for record, finding in zip(records, findings, strict=True):
            found.problems += finding.problems
            total += finding.counts
            if finding.digest and labelled and "seg_map_path" in record:
                digests[name][finding.digest] = record["img_path"]
        if labelled:
            found.pixels[name] = total[: len(found.classes)]
    if budget is None:
        found.problems += _across_sets(found, digests)
    return found


def _across_sets(found: Audit, digests: dict[str, dict[bytes, str]]) -> list[str]:
    twins = [
        f"{path}: is also in the {name}, as {digests[name][digest]}, whose mask is trained on. "
        "Scores would flatter, so remove one."
        for digest, path in digests.get("validation", {}).items()
        for name in ("source", "target")
        if digest in digests.get(name, {})
    ]
    unseen = [
        f"class {name}: has no source pixel, so it cannot be learned. Add examples, or ignore it."
        for name, count in zip(found.classes, found.pixels.get("source", ()), strict=False)
        if not count
    ]
    return twins + unseen
