"""One run's folder."""

from __future__ import annotations

import fcntl
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError
from .checkpoints import Checkpoints
from .files import read_json, write_csv, write_json
from .rounds import RoundStore
from .samples import Samples


class WorkDir:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.checkpoints = Checkpoints(self.folder)

    def round(self, number: int) -> RoundStore:
        return RoundStore(self.folder / "rounds" / str(number))

    @property
    def is_used(self) -> bool:
        traces = ("last_checkpoint", "summary.json", "rounds")
        return any((self.folder / name).exists() for name in traces)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep a second run out. The lock ends with this process; its workers do not inherit it."""
        with (self.folder / ".lock").open("w") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise InputError(
                    f"Another run is training in {self.folder}. Stop it, or change --work-dir."
                ) from None
            yield

    def read_summary(self) -> dict[str, Any]:
        return self._read_stages("summary.json")

    def read_health(self) -> dict[str, Any]:
        return self._read_stages("health.json")

    def record_scores(
        self, stage: dict[str, Any], classes: Sequence[str], supervised: bool
    ) -> None:
        self._record_stage("summary.json", stage, classes=classes, supervised=supervised)

    def record_health(self, stage: dict[str, Any], metainfo: Mapping[str, Any]) -> None:
        palette = [[int(band) for band in colour] for colour in metainfo["palette"]]
        self._record_stage("health.json", stage, classes=metainfo["classes"], palette=palette)

    def samples(self, stage: str) -> Samples:
        return Samples(self.folder / "samples" / stage)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def write_label_next(self, picks: Iterable[Sequence[object]]) -> None:
        write_csv(self.folder / "label_next.csv", ["image", "gain", "class"], picks)

    def _read_stages(self, filename: str) -> dict[str, Any]:
        path = self.folder / filename
        return read_json(path) if path.exists() else {"stages": []}

    def _record_stage(self, filename: str, stage: dict[str, Any], **header: object) -> None:
        earlier = [s for s in self._read_stages(filename)["stages"] if s["name"] != stage["name"]]
        write_json(self.folder / filename, {**header, "stages": [*earlier, stage]})
