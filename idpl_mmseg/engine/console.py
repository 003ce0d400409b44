"""What a run shows on the console: progress bars and the table of scores."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.dist import is_main_process
from prettytable import PrettyTable, TableStyle
from tqdm import tqdm

from ..evaluation.metric import change, score_rows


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


def table(rows: Sequence[Sequence[str]]) -> str:
    """Plain columns, the first aligned left and the others right."""
    pretty = PrettyTable()
    pretty.set_style(TableStyle.PLAIN_COLUMNS)
    pretty.header, pretty.right_padding_width = False, 2
    pretty.add_rows([[*row] for row in rows])
    pretty.align = "r"
    pretty.align[pretty.field_names[0]] = "l"
    return "\n".join(line.rstrip() for line in pretty.get_string().splitlines())


def score_table(stages: Sequence[Mapping[str, Any]]) -> str:
    """One row per class and per mean, one column per stage, and the change from first to last."""
    has_change = len(stages) > 1
    rows = [["IoU", *(stage["name"] for stage in stages), *["change"] * has_change]]
    for name, values in score_rows(stages):
        cells = ["-" if value is None else f"{value:.1f}" for value in values]
        difference = change(values)
        rows.append(
            [name, *cells, *["-" if difference is None else f"{difference:+.1f}"] * has_change]
        )
    return table(rows)
