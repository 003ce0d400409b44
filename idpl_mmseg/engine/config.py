"""Reading a config file, and building a run from it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..errors import InputError


def shipped_configs() -> Path:
    """The `configs` folder: inside an installed package, or beside the package in a checkout."""
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def load_config(
    path: str | Path, options: Mapping[str, Any] | None = None, work_dir: str | Path | None = None
) -> Config:
    try:
        config = Config.fromfile(path)
    except (OSError, SyntaxError, KeyError, TypeError, NameError) as error:
        raise InputError(f"Could not read the config {path}: {error}") from error
    config.merge_from_dict(dict(options or {}))
    config.work_dir = str(work_dir or config.get("work_dir") or Path("work_dirs", Path(path).stem))
    return config


@contextmanager
def naming_mistyped_keys() -> Iterator[None]:
    """A mistyped key or type reaches a constructor or a registry. Say so without a traceback."""
    try:
        yield
    except (TypeError, KeyError) as error:
        mistyped = r"__init__\(\) (got an unexpected keyword|missing \d)|is not in the \S+ registry"
        if not re.search(mistyped, str(error)):
            raise
        raise InputError(f"{error.args[0]} Mend that key in the config.") from error
