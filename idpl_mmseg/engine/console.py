"""What a run shows on the console: progress bars and the table of scores."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.dist import is_main_process
from prettytable import PrettyTable, TableStyle
from tqdm import tqdm


def progress(title: str, total: int, unit: str, done: int = 0) -> Any:
    """A bar on the main process. It is redrawn seldom when it goes to a log file."""
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        disable=not is_main_process(),
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
        smoothing=0.05,
        dynamic_ncols=True,
    )


def say(text: str) -> None:
    if is_main_process():
        print(text, flush=True)


def score_table(stages: Sequence[Mapping[str, Any]]) -> str:
    """One row per class and per mean, one column per stage, and the change from first to last."""
    table = PrettyTable()
    table.set_style(TableStyle.PLAIN_COLUMNS)
    table.header = False
    table.right_padding_width = 2
    has_change = len(stages) > 1
    table.add_row(["IoU", *(stage["name"] for stage in stages), *["change"] * has_change])
    rows = [
        (name, [(s["IoU"] or {}).get(name) for s in stages]) for name in stages[-1]["IoU"] or ()
    ]
    rows += [
        (name, [s.get(name) for s in stages]) for name in stages[-1] if name.startswith("mIoU")
    ]
    for name, values in rows:
        cells = ["-" if value is None else f"{value:.1f}" for value in values]
        change = "-" if None in (values[0], values[-1]) else f"{values[-1] - values[0]:+.1f}"
        table.add_row([name, *cells, *[change] * has_change])
    table.align = "r"
    table.align[table.field_names[0]] = "l"
    return "\n".join(line.rstrip() for line in table.get_string().splitlines())
