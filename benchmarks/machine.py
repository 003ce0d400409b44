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


@cache
def hardware() -> str:
    on_gpu = torch.cuda.is_available()
    dtype = choose_precision("auto", torch.device("cuda" if on_gpu else "cpu"), amp=False)
    name = torch.cuda.get_device_name() if on_gpu else _processor()
    return f"{name} in {str(dtype).removeprefix('torch.')}"
