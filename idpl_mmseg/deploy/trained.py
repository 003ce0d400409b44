"""A trained segmentor and how its images are read, from its checkpoint alone."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from torch import Tensor

from ..datasets.folder import default_palette
from ..errors import InputError
from ..models import UDASegmentor
from ..models.weights import load_state, state_of
from ..store.checkpoints import find_checkpoint, read_checkpoint
from ..store.config_text import check_types, parse


def _stock_format(config: dict[str, Any]) -> dict[str, Any]:
    """How a plain MMSeg config reads images. Other loaders than its default keep raw values."""
    bands = config.get("model", {}).get("backbone", {}).get("in_channels", 3)
    loader = next(iter(config.get("test_pipeline") or ()), {"type": "LoadImageFromFile"})
    is_raw = (
        loader["type"] != "LoadImageFromFile"
        or loader.get("imdecode_backend") == "tifffile"
        or loader.get("color_type", "color") not in {"color", "grayscale"}
    )
    return ({"bands": bands} if bands != 3 else {}) | ({"white": 255} if is_raw else {})


@dataclass
class Trained:
    """What a checkpoint of ours, of an export or of plain MMSeg says about its model.

    Attributes:
        config: that of its run. It is empty if the checkpoint holds none.
        segmentor: a plain segmentor's config, likewise.
        image_format: the arguments of `ImageFormat` for target images.
        encoding: the (value or colour, class id) pairs of the masks it learned from, if known.
    """

    path: str | Path
    state: dict[str, Tensor]
    config: dict[str, Any]
    segmentor: dict[str, Any]
    image_format: dict[str, Any]
    metainfo: dict[str, Any]
    encoding: list[Any] | None

    @classmethod
    def read(cls, source: str | Path, config: dict[str, Any] | None = None) -> Trained:
        """`config` stands in for that of a plain checkpoint."""
        path = find_checkpoint(source)
        checkpoint = read_checkpoint(path)
        meta = checkpoint.get("meta") or {}
        if run := checkpoint.get("uda"):
            config, segmentor = run["config"], run["segmentor"]
            domains = config["train_dataloader"]["dataset"]
            image_format = (domains.get("target") or domains["source"]).get("image_format")
            encoding = (domains.get("source") or {}).get("encoding")
        else:
            config = config or parse(meta.get("cfg", ""), path)
            segmentor = config.get("model", {}) | meta.get("unscaled", {})
            image_format = meta.get("image_format", _stock_format(config))
            encoding = meta.get("encoding")
        check_types([segmentor, config.get("test_pipeline"), config.get("optim_wrapper")], path)
        state = {k: v for k, v in state_of(checkpoint).items() if not k.startswith("uda.")}
        metainfo = meta.get("dataset_meta") or {}
        return cls(path, state, config, segmentor, image_format or {}, metainfo, encoding)

    @property
    def classes(self) -> list[str]:
        count = self.segmentor["decode_head"]["num_classes"]
        return list(self.metainfo.get("classes") or (f"class {index}" for index in range(count)))

    @property
    def palette(self) -> list[list[int]]:
        return [[*c] for c in self.metainfo.get("palette") or default_palette(len(self.classes))]

    @property
    def takes_raw_values(self) -> bool:
        """Whether deep files reach its normalisation unscaled, as MMSeg's loaders leave them."""
        return self.image_format.get("white") == 255 and not self.image_format.get("black")

    @property
    def scaling(self) -> list[dict[str, Any]]:
        """The test pipeline's steps between loading an image and packing it."""
        steps = self.config.get("test_pipeline") or ()
        return [step for step in steps if not step["type"].startswith(("Load", "Pack"))]

    @property
    def tested_scale(self) -> float | tuple[int, int] | None:
        """The box or the factor that its test pipeline scales images by, if it has a pipeline."""
        for step in self.scaling:
            if step["type"] == "Resize":
                scale = step.get("scale") or step["scale_factor"]
                return (scale[0], scale[1]) if isinstance(scale, list | tuple) else float(scale)
        return 1.0 if self.config.get("test_pipeline") else None

    def build(self) -> UDASegmentor:
        if not self.segmentor:
            raise InputError(f"{self.path}: holds no config. Give a checkpoint that MMSeg saved.")
        arguments = ConfigDict(copy.deepcopy(self.segmentor), pretrained=None, uda={})
        del arguments["type"]
        with DefaultScope.overwrite_default_scope("mmseg"):
            model: UDASegmentor = revert_sync_batchnorm(UDASegmentor(**arguments))
        load_state(model, self.state, self.path, whole=True)
        model.eval()
        return model
