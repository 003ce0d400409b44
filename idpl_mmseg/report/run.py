"""One run, as its report tells it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, some
from ..evaluation.health import area_ratios, collapsed
from ..evaluation.metric import change, score_rows
from ..store import RoundStore, WorkDir

Row = list[tuple[str, np.ndarray]]
"""One image's pictures, each with its caption."""


class Run:
    def __init__(self, folder: str | Path) -> None:
        self.work_dir, self.name = WorkDir(folder), str(folder)
        self.summary, self.health = self.work_dir.read_summary(), self.work_dir.read_health()
        if not self.summary["stages"] or not self.health["stages"]:
            raise InputError(f"{folder}: holds no finished stage. Give the work dir of a run.")
        self.classes: list[str] = self.health["classes"]
        self.colours = [f"#{bytes(colour).hex()}" for colour in self.health["palette"]]
        self.stages: list[dict[str, Any]] = self.summary["stages"]
        self.is_scored = self.stages[-1]["mIoU"] is not None
        self.scores = score_rows(self.stages) if self.is_scored else []
        self.collapsed, self.areas = collapsed(self.health), area_ratios(self.health)
        self.labelled = [
            stage for stage in self.health["stages"] if (stage["labels"] or {}).get("kept")
        ]
        self.curves = [point for stage in self.health["stages"] for point in stage["curves"]]

    def store(self, stage: dict[str, Any]) -> RoundStore:
        return self.work_dir.round(int(stage["name"].removeprefix("round")))

    @property
    def findings(self) -> list[str]:
        """What changed, in plain words."""
        if len(self.stages) == 1:
            score = f" It scores {self.stages[0]['mIoU']:.1f} mIoU." if self.is_scored else ""
            return [f"Only the warm-up has finished.{score}"]
        lines = self._on_scores() if self.is_scored else self._on_areas()
        return [*lines, *self._on_labels(self.labelled[-1]["labels"])] if self.labelled else lines

    def _on_labels(self, labels: dict[str, Any]) -> Iterator[str]:
        if (agreement := labels["agreement"]) is not None:
            yield f"The last round kept {agreement:.1%} of the pseudo labels before it."
        if (exposure := labels.get("exposure", 1)) != 1:
            yield f"The labels were made with the images {exposure:g} times as bright."
        if guide := labels.get("guide"):
            yield f"The guide had a trust of {guide['trust']:.2f}. At 0 it leaves the labels alone."
            if unknown := [self.classes[c] for c in guide["unknown"]]:
                yield f"The guide saw too little of these classes to judge: {some(unknown)}."

    def _on_scores(self) -> list[str]:
        first, last = self.stages[0]["mIoU"], self.stages[-1]["mIoU"]
        start = f"from {first:.1f} after the warm-up " if first is not None else ""
        changes = {n: change(values) or 0 for n, values in self.scores if n in self.classes}
        ranked = sorted(changes, key=lambda name: -abs(changes[name]))
        gained, lost = (
            [f"{n} ({changes[n]:+.1f})" for n in ranked if sign * changes[n] >= 1]
            for sign in (1, -1)
        )
        return [
            f"mIoU went {start}to {last:.1f} after {self.stages[-1]['name']}.",
            f"Gained: {some(gained)}." if gained else "No class gained as much as 1 point.",
            f"Lost: {some(lost)}." if lost else "No class lost as much as 1 point.",
        ]

    def _on_areas(self) -> list[str]:
        ranked = sorted(self.areas, key=lambda name: -abs(np.log(self.areas[name] + 1e-9)))
        grew, shrank = (
            [f"{n} ({self.areas[n] - 1:+.0%})" for n in ranked if sign * (self.areas[n] - 1) >= 0.1]
            for sign in (1, -1)
        )
        return [
            "There are no validation labels, so this page shows what changed, not whether it is "
            "right. Judge that from the gallery.",
            f"Predicted on more pixels than before: {some(grew)}."
            if grew
            else "No class grew by a tenth.",
            f"Predicted on fewer: {some(shrank)}." if shrank else "No class shrank by a tenth.",
        ]

    @cached_property
    def splits(self) -> dict[str, dict[str, tuple[float, bool]]]:
        found = {stage["name"]: self.store(stage).read_subdomains() for stage in self.labelled}
        return {name: split for name, split in found.items() if split}

    @property
    def sides(self) -> list[tuple[str, int, int, int | None]]:
        """Each round's name, its easy and hard counts, and how many images changed sides."""
        rows: list[tuple[str, int, int, int | None]] = []
        before = set[str]()
        for name, split in self.splits.items():
            easy = {image for image, (_, is_easy) in split.items() if is_easy}
            changed = len(easy ^ before) if rows else None
            rows.append((name, len(easy), len(split) - len(easy), changed))
            before = easy
        return rows

    @property
    def discrimination(self) -> list[tuple[str, float, float | None]]:
        """In the last stage: how often each class was on both sides, and its head's accuracy."""
        points = self.health["stages"][-1]["curves"]
        for key in (k for k in (points or [{}])[0] if k.endswith(".aligned")):
            aligned, correct = (
                np.mean([p[k] for p in points], 0)
                for k in (key, key.removesuffix("aligned") + "correct")
            )
            if len(aligned) == len(self.classes):
                return [
                    (n, a, c / a if a else None)
                    for n, a, c in zip(self.classes, aligned, correct, strict=True)
                ]
        return []

    @property
    def label_next(self) -> list[list[Any]]:
        picks: list[list[Any]] = self.labelled[-1]["labels"]["label_next"] if self.labelled else []
        return picks

    @cached_property
    def gallery(self) -> dict[str, dict[str, Row]]:
        """Rows by group and image. What never changes is shown once, and the rest by stage."""
        rows: dict[str, dict[str, Row]] = defaultdict(lambda: defaultdict(list))
        names = [stage["name"] for stage in self.stages]
        # Of many rounds, the first and the last three are shown.
        for stage in dict.fromkeys([*names[:2], *names[-3:]]):
            is_first, is_last = stage == names[0], stage == names[-1]
            for group, image, kind, pixels in self.work_dir.samples(stage).read():
                if group in {"easiest", "hardest"} or kind.startswith("attention"):
                    caption = kind if is_last else None
                elif kind == "prediction":
                    caption = "before" if is_first else "after" if is_last else None
                else:
                    caption = f"{kind}, {stage}" if kind == "pseudo labels" else kind * is_first
                if caption:
                    rows[group][image].append((caption, pixels))
        for row in (row for images in rows.values() for row in images.values()):
            row.sort(key=lambda item: item[0].startswith(("pseudo", "attention")))
        return dict(rows)
