"""What a figure was measured on."""

from __future__ import annotations

import platform
import re
from pathlib import Path

import torch


def hardware() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text("utf-8")) if info.exists() else None
    return name[1] if name else platform.processor()
