"""Checkpoints in MMEngine's shape, holding plain data only."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.runner import CheckpointLoader

from ..errors import InputError
from .files import FORMAT, atomic, check_format, write_text

Checkpoint = dict[str, Any]
EXPORTED_WEIGHTS = "model.pth"


def plain(value: Any) -> Any:
    """Turn config dicts and NumPy values into the built-in types that any torch loads safely."""
    match value:
        case Mapping():
            return {key: plain(item) for key, item in value.items()}
        case list():
            return [plain(item) for item in value]
        case tuple():
            return tuple(plain(item) for item in value)
        case np.ndarray() | np.generic():
            return value.tolist()
        case torch.Tensor():
            return value.detach().cpu()
        case str() | int() | float() | None:
            return value
    return str(value)


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    with atomic(path) as file:
        torch.save(plain(checkpoint), file)


def read_checkpoint(source: str | Path) -> Checkpoint:
    """Load a file or URL onto the CPU, with torch's safe loader."""
    try:
        checkpoint: Checkpoint = CheckpointLoader.load_checkpoint(str(source), "cpu", "silent")
    except OSError as error:
        raise InputError(f"Could not load {source}: {error} Check the path or URL.") from error
    if not isinstance(checkpoint, dict):
        raise InputError(f"{source} holds no weights. Give a checkpoint or a state dict.")
    check_format(Path(source), checkpoint.get("uda", {}).get("format", FORMAT))
    return checkpoint


def find_checkpoint(source: str | Path) -> str | Path:
    """A work dir's newest checkpoint, an export's weights, or a file or URL itself."""
    found = source
    if Path(source).is_dir():
        found = Checkpoints(Path(source)).latest() or Path(source, EXPORTED_WEIGHTS)
    if str(source).endswith(".py") or (found != source and not Path(found).exists()):
        raise InputError(f"{found}: is no checkpoint. Give a work dir, an export or a .pth file.")
    return found


@dataclass(frozen=True)
class Checkpoints:
    """`warmup.pth`, which is never pruned, `iter_N.pth`, and `last_checkpoint`."""

    folder: Path

    def latest(self) -> Path | None:
        pointer = self.folder / "last_checkpoint"
        if not pointer.exists():
            return None
        # MMEngine's tools expect an absolute path there. Using only its name lets the folder move.
        return self.folder / Path(pointer.read_text("utf-8").strip()).name

    def save(self, checkpoint: Checkpoint, *, ends_warmup: bool, keep: int) -> None:
        iteration = checkpoint["meta"]["iter"]
        path = self.folder / ("warmup.pth" if ends_warmup else f"iter_{iteration}.pth")
        write_checkpoint(path, {**checkpoint, "uda": {"format": FORMAT, **checkpoint["uda"]}})
        write_text(self.folder / "last_checkpoint", str(path.absolute()))
        numbered = {
            int(match[1]): file
            for file in self.folder.iterdir()
            if (match := re.fullmatch(r"iter_(\d+)\.pth", file.name))
        }
        for old in sorted(number for number in numbered if number <= iteration)[:-keep]:
            numbered[old].unlink()
