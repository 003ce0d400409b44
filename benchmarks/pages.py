"""Writing measured tables into the docs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> str:
    rule = ["---" if column < text_columns else "--:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))


def publish(page: str, name: str, text: str) -> None:
    """Replace what stands between `<!-- name -->` and `<!-- end -->`, or add such a block."""
    path, opening = DOCS / page, f"<!-- {name} -->"
    old, block = path.read_text("utf-8"), f"{opening}\n{text}\n<!-- end -->"
    new, count = re.subn(f"(?s){re.escape(opening)}.*?<!-- end -->", lambda _: block, old)
    path.write_text(new if count else f"{old}\n{block}\n", "utf-8")
