"""Rendering the report: one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from ..errors import InputError
from ..evaluation.metric import change, score_rows
from ..store.files import write_text
from . import charts
from .run import Run


def _data_uri(content: bytes | np.ndarray) -> str:
    """A chart's PNG bytes or a picture's pixels. Label maps stay exact, and photos are JPEG."""
    kind = "png"
    if isinstance(content, np.ndarray):
        image, buffer = Image.fromarray(content), io.BytesIO()
        kind = "png" if image.getcolors(256) else "jpeg"
        image.save(buffer, kind, quality=85)
        content = buffer.getvalue()
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _number(value: float | None, form: str = ".1f") -> str:
    return "–" if value is None else format(value, form)


def _render(template: str, **context: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined,
        trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    environment.filters |= {"data_uri": _data_uri, "number": _number, "change": change, "zip": zip}
    return environment.get_template(template).render(charts=charts, **context)


def write_report(*work_dirs: str | Path, out: str | Path | None = None) -> Path:
    """Write one run's report, or a comparison of several. Returns the page's path."""
    if not work_dirs or (out and Path(out).suffix.lower() not in {".html", ".htm"}):
        raise InputError("A report needs one work dir or more, and a name that ends in .html.")
    runs = [*map(Run, work_dirs)]
    if len(runs) > 1:
        path, scores = Path(out or "comparison.html"), score_rows([run.stages[-1] for run in runs])
        page = _render("comparison.html", runs=runs, scores=scores)
    else:
        (run,) = runs
        path = Path(out or run.work_dir.report)
        page = _render("run.html", run=run, title=run.work_dir.folder.resolve().name)
        if run.label_next:
            run.work_dir.write_label_next(run.label_next)
    write_text(path, page)
    return path
