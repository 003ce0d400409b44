"""Reading all the data that a config names."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.registry import DefaultScope

from ..datasets.audit import Audit, audit
from ..engine.config import load_config, naming_mistyped_keys, with_roots
from ..errors import InputError


def check(config: str | Path, options: Mapping[str, Any] | None = None) -> Audit:
    """Decode every image and mask, and return the class counts and all problems found.

    Target masks are opened only if the config trains on them.
    """
    loaded = load_config(config, options)
    domains = with_roots(loaded.get("train_dataloader") or {}, loaded).get("dataset", {})
    if domains.get("type") != "DomainPair":
        raise InputError(f"{config}: train_dataloader.dataset is no DomainPair. Start from init.")
    sets = {
        "source": (domains.get("source"), True),
        "target": (domains.get("target"), domains.get("supervised", False)),
        "validation": (with_roots(loaded.get("val_dataloader") or {}, loaded).get("dataset"), True),
    }
    with DefaultScope.overwrite_default_scope("mmseg"), naming_mistyped_keys():
        return audit({name: entry for name, entry in sets.items() if entry[0]})
