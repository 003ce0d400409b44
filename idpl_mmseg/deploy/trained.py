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
from ..store import Checkpoints
from ..store.checkpoints import read_checkpoint
from ..store.config_text import check_types, parse

EXPORTED_WEIGHTS = "model.pth"


def find_checkpoint(source: str | Path) -> str | Path:
    """A work dir's newest checkpoint, an export's weights, or a file or URL itself."""
    if not Path(source).is_dir():
        return source
    found = Checkpoints(Path(source)).latest() or Path(source, EXPORTED_WEIGHTS)
    if not found.exists():
        raise InputError(f"{found}: no such checkpoint. Give a work dir, an export or a .pth file.")
    return found


@dataclass
class Trained:
    """What a checkpoint of ours, of an export or of plain MMSeg says about its model.

    Attributes:
        config: that of its run. It is empty if the checkpoint holds none.
        segmentor: a plain segmentor's config, likewise.
        image_format: the arguments of `ImageFormat` for target images.
    """

    path: str | Path
    state: dict[str, Tensor]
    config: dict[str, Any]
    segmentor: dict[str, Any]
    image_format: dict[str, Any]
    metainfo: dict[str, Any]

    @classmethod
    def read(cls, source: str | Path) -> Trained:
        path = find_checkpoint(source)
        checkpoint = read_checkpoint(path)
        meta = checkpoint.get("meta") or {}
        if run := checkpoint.get("uda"):
            config, segmentor = run["config"], run["segmentor"]
            domains = config["train_dataloader"]["dataset"]
            image_format = (domains.get("target") or domains["source"]).get("image_format")
        else:
            config = parse(meta.get("cfg", ""), path)
            segmentor = config.get("model", {}) | meta.get("unscaled", {})
            image_format = meta.get("image_format")
        check_types([segmentor, config.get("test_pipeline"), config.get("optim_wrapper")], path)
        state = {k: v for k, v in state_of(checkpoint).items() if not k.startswith("uda.")}
        return cls(
            path, state, config, segmentor, image_format or {}, meta.get("dataset_meta") or {}
        )

    @property
    def classes(self) -> list[str]:
        count = self.segmentor["decode_head"]["num_classes"]
        return list(self.metainfo.get("classes") or (f"class {index}" for index in range(count)))

    @property
    def palette(self) -> list[list[int]]:
        return [[*c] for c in self.metainfo.get("palette") or default_palette(len(self.classes))]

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
