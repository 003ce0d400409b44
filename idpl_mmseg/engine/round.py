"""What the hooks that start a round are given."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..core.subdomains import Instances
from ..store import RoundStore


@dataclass
class Round:
    """Passed to each hook's `before_round(runner, round)`, in the hooks' order.

    Attributes:
        instances: left by `PLDGHook` for later hooks, so that they share its pass.
        meta: becomes the round's `meta.json` once all hooks are done.
    """

    number: int
    store: RoundStore
    previous: RoundStore | None = None
    instances: Instances | None = None
    meta: dict[str, Any] = field(default_factory=dict)
