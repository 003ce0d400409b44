"""What a figure was measured on."""

from __future__ import annotations

import platform
import re
from functools import cache
from pathlib import Path

import torch

from idpl_mmseg.engine.precision import choose_precision


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text("utf-8")) if info.exists() else None
    return name[1] if name else platform.processor()


def precision() -> str:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    return str(choose_precision("auto", device, amp=False)).removeprefix("torch.")


@cache
def hardware() -> str:
    name = torch.cuda.get_device_name() if torch.cuda.is_available() else _processor()
    return f"{name} in {precision()}"
