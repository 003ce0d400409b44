"""Mends that let mmengine 0.10.7, mmcv-lite 2.1.0 and mmseg 1.2.2 run on today's stack.

Importing this module applies them. They touch the mm* packages only, never Python's or torch's
own state.
"""

from __future__ import annotations

import importlib.util
import pickle
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import mmengine.config.config
import mmengine.utils.dl_utils.misc
import numpy as np
import torch
from mmcv.utils import ext_loader
from mmengine.config import ConfigDict
from mmengine.logging import HistoryBuffer
from mmengine.runner import checkpoint

from .errors import InputError


class _MissingOps:
    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)

        def refuse(*args: object, **kwargs: object) -> NoReturn:
            raise InputError(
                f"This model calls mmcv's compiled op {name}, which mmcv-lite lacks. "
                "Choose a model without custom ops."
            )

        return refuse


class _TimmOnDemand:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module("timm"), name)


def mend_compiled_ops() -> None:
    """mmseg imports `mmcv.ops`, whose extension does not build on Python 3.15."""
    if importlib.util.find_spec("mmcv._ext") is None:
        ext_loader.load_ext = lambda name, funcs: _MissingOps()


def mend_find_loader() -> None:
    """Every Runner reaches `pkgutil.find_loader`, which Python 3.14 removed."""
    for module in (mmengine.utils.dl_utils.misc, ext_loader):
        vars(module)["pkgutil"] = SimpleNamespace(find_loader=importlib.util.find_spec)


def mend_package_lookup() -> None:
    """`_base_ = 'mmseg::…'` is resolved through `pkg_resources`, which setuptools dropped."""

    def folder(distribution: str) -> str | None:
        spec = importlib.util.find_spec({"mmsegmentation": "mmseg"}.get(distribution, distribution))
        return str(Path(spec.origin).parent) if spec and spec.origin else None

    vars(mmengine.config.config).update(is_installed=folder, get_installed_path=folder)


def _history_statistic(owner: object, name: str) -> object:
    """Stand in for `getattr`, which a HistoryBuffer pickles to name its four statistics."""
    if owner is not HistoryBuffer or name not in {"min", "max", "mean", "current"}:
        raise pickle.UnpicklingError(f"getattr({owner!r}, {name!r}) is not allowed")
    return getattr(owner, name)


def _mmengine_globals() -> list[Any]:
    builders = {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.int64().__reduce__()[0]}
    return [
        HistoryBuffer,
        ConfigDict,
        (_history_statistic, "builtins.getattr"),
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdU"},
        # NumPy 2 renamed `core`; checkpoints from both sides of that are about.
        *[
            (builder, f"numpy.{package}.multiarray.{name}")
            for name, builder in builders.items()
            for package in ("core", "_core")
        ],
    ]


def mend_checkpoint_loading() -> None:
    """torch loads weights only, and MMEngine's checkpoints hold its log history as objects."""

    def safely(load: Callable[..., Any]) -> Callable[..., Any]:
        def load_from_file_or_url(filename: str, *args: Any, **kwargs: Any) -> Any:
            known = torch.serialization.get_safe_globals()
            with torch.serialization.safe_globals(
                [entry for entry in _mmengine_globals() if entry not in known]
            ):
                try:
                    return load(filename, *args, **kwargs)
                except (pickle.UnpicklingError, EOFError, RuntimeError) as error:
                    raise InputError(
                        f"{filename} is damaged, or holds objects that could run code when "
                        "loaded. Fetch it again, or ask its author for the plain state dict."
                    ) from error

        return load_from_file_or_url

    checkpoint.CheckpointLoader.register_scheme("", safely(checkpoint.load_from_local), force=True)
    # Every kind of URL ends up here. torch.hub, unlike torch.load, unpickles anything by default.
    checkpoint.load_url = safely(partial(torch.hub.load_state_dict_from_url, weights_only=True))


def mend_slow_import() -> None:
    """mmseg imports timm for one backbone, which takes a quarter of every command's start-up."""
    if "timm" in sys.modules:
        return
    sys.modules["timm"] = None  # type: ignore[assignment]
    try:
        backbone = importlib.import_module("mmseg.models.backbones.timm_backbone")
    finally:
        del sys.modules["timm"]
    vars(backbone)["timm"] = _TimmOnDemand()


mend_compiled_ops()
mend_find_loader()
mend_package_lookup()
mend_checkpoint_loading()
mend_slow_import()
