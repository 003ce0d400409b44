"""Writing a run's model as a plain MMSeg config and checkpoint."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..datasets.images import ImageFormat
from ..errors import InputError
from ..store import WorkDir
from ..store.checkpoints import EXPORTED_WEIGHTS, write_checkpoint
from ..store.config_text import assignments
from ..store.files import write_text
from .onnx import write_onnx
from .trained import Trained

_HEADING = "# A plain segmentor. Load it with mmseg.apis.init_model(config, checkpoint).\n"
_OUR_PARTS = ("TimmBackbone", "DeepLabV2Head")


def _stock_loading(trained: Trained, preprocessor: dict[str, Any]) -> dict[str, Any]:
    """MMSeg's own loader for the run's files. Its scale for deep ones goes into `preprocessor`."""
    image_format, loader = ImageFormat(**trained.image_format), {"type": "LoadImageFromFile"}
    is_deep = "white" in trained.image_format
    if is_deep and preprocessor.get("mean") is not None:
        level = image_format.span / 255
        preprocessor["mean"] = (
            np.multiply(preprocessor["mean"], level) + image_format.black
        ).tolist()
        preprocessor["std"] = np.multiply(preprocessor["std"], level).tolist()
    if image_format.bands != 3:
        return loader | {"to_float32": True, "imdecode_backend": "tifffile"}
    if is_deep:
        return loader | {"to_float32": True, "color_type": cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR}
    return loader


def _stock_config(trained: Trained) -> dict[str, Any]:
    model = copy.deepcopy(trained.segmentor)
    pipeline = [
        _stock_loading(trained, model["data_preprocessor"]),
        *trained.scaling,
        {"type": "LoadAnnotations"},
        {"type": "PackSegInputs"},
    ]
    metainfo = {"classes": trained.classes, "palette": trained.palette}
    config = {
        "default_scope": "mmseg",
        "model": model,
        "test_pipeline": pipeline,
        # MMSegInferencer looks for these two.
        "test_dataloader": {
            "dataset": {"type": "BaseSegDataset", "metainfo": metainfo, "pipeline": pipeline}
        },
        "visualizer": {"type": "SegLocalVisualizer", "name": "visualizer"},
    }
    if any(model[part]["type"] in _OUR_PARTS for part in ("backbone", "decode_head")):
        return {"custom_imports": {"imports": "idpl_mmseg"}, **config}
    return config


def export(run: str | Path, out: str | Path, *, onnx: bool = False) -> list[Path]:
    """Write `config.py` and `model.pth` for stock MMSeg into `out`, and return the files.

    Args:
        run: a work dir, or one of its checkpoints.
        onnx: also write `model.onnx`, after running it and comparing its output.
    """
    out, trained = Path(out), Trained.read(run)
    files = [out / "config.py", out / EXPORTED_WEIGHTS]
    is_foreign = files[0].exists() and not files[0].read_bytes().startswith(_HEADING.encode())
    if WorkDir(out).is_used or is_foreign or (files[1].exists() and not files[0].exists()):
        raise InputError(f"{out} holds files that the export would replace. Choose another folder.")
    model = trained.build()
    text = _HEADING + assignments(_stock_config(trained))
    meta = {
        "cfg": text,
        "dataset_meta": {"classes": trained.classes, "palette": trained.palette},
        "image_format": trained.image_format,
        "encoding": trained.encoding,
        "unscaled": {"data_preprocessor": trained.segmentor["data_preprocessor"]},
    }
    if files[0].exists():
        (out / "model.onnx").unlink(missing_ok=True)  # it would be another model's
    write_text(files[0], text)
    write_checkpoint(files[1], {"meta": meta, "state_dict": model.state_dict()})
    if onnx:
        files.append(out / "model.onnx")
        write_onnx(model, trained, files[-1])
    return files
