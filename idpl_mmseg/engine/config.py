"""Reading a config file."""

from __future__ import annotations

import difflib
import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mmseg
from mmengine.config import Config
from mmengine.runner import Runner

from ..errors import InputError
from ..store.checkpoints import plain
from ..store.config_text import assignments

_RUNNER_KEYS = (*inspect.signature(Runner).parameters, "compile", "runner_type", "custom_imports")
_PATH_KEYS = ("data_root", "img_path", "seg_map_path")


class QuickConfig(Config):
    """MMEngine formats a config with yapf, which takes half a second each time it is logged."""

    @property
    def pretty_text(self) -> str:
        return assignments(plain(self.to_dict()))


def shipped_configs() -> Path:
    """The `configs` folder: inside an installed package, or beside the package in a checkout."""
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def shipped(name: str) -> dict[str, Any]:
    config: dict[str, Any] = Config.fromfile(shipped_configs() / name).to_dict()
    return config


def _locate(path: str | Path) -> str | Path:
    """`mmseg::pspnet/….py` names a config in MMSeg's wheel, as it does in `_base_`."""
    if not str(path).startswith("mmseg::"):
        return path
    return Path(mmseg.__file__).parent / ".mim" / "configs" / str(path).removeprefix("mmseg::")


def load_config(
    path: str | Path, options: Mapping[str, Any] | None = None, work_dir: str | Path | None = None
) -> Config:
    try:
        read = Config.fromfile(_locate(path))
        config = QuickConfig(read.to_dict(), read.text, read.filename)
    except (OSError, SyntaxError, KeyError, TypeError, NameError, UnicodeError) as error:
        raise InputError(f"Could not read the config {path}: {error}") from error
    for key in {*config} - {*_RUNNER_KEYS}:
        meant = difflib.get_close_matches(key, _RUNNER_KEYS, 1, cutoff=0.92)
        if meant and not key.startswith("_") and not key.endswith((*"0123456789",)):
            raise InputError(f"{path}: nothing reads {key}. Write {meant[0]}, or _{key}.")
    known = [*config, *_RUNNER_KEYS]
    for key in {option.partition(".")[0] for option in options or ()} - {*known}:
        meant = difflib.get_close_matches(key, known, 1, cutoff=0)
        raise InputError(f"{path} has no setting {key}. Did you mean {meant[0]}?")
    try:
        config.merge_from_dict(dict(options or {}))
    except (KeyError, TypeError) as error:
        raise InputError(f"An option does not fit {path}: {error.args[0]}") from error
    config.work_dir = str(work_dir or config.get("work_dir") or Path("work_dirs", Path(path).stem))
    if Path(config.work_dir).is_file():
        raise InputError(f"{config.work_dir} is a file. Give a folder as --work-dir.")
    return config


def with_roots(config: Any, roots: Mapping[str, Any]) -> Any:
    """Replace each folder written as `'${key}'` in a dataloader's config with the top-level `key`.

    A plain variable would be copied when the file is read, before `--cfg-options` can change it.
    """
    if isinstance(config, list):
        return [with_roots(item, roots) for item in config]
    if not isinstance(config, dict):
        return config
    config = {key: with_roots(value, roots) for key, value in config.items()}
    for key in _PATH_KEYS:
        if match := re.fullmatch(r"\$\{(\w+)\}", str(config.get(key))):
            if roots.get(match[1]) is None:
                raise InputError(f"The config has no {match[1]}. Set that to a folder.")
            config[key] = str(roots.get(match[1]))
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
