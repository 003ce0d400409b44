"""The text of the config that `init` writes."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..datasets.class_table import ClassTable
from ..datasets.folder import default_palette
from ..engine.config import shipped
from ..models.assembly import head_configs
from ..store.config_text import Variable, assignments
from .backbones import Design
from .folders import Folders
from .geometry import BATCH_SIZE, Geometry

RECIPES = {
    "idpl": "idpl/camvid_day2dusk.py",
    "plus": "idpl/camvid_day2dusk_plus.py",
    "guided": "idpl/camvid_day2dusk_guided.py",
    "source-only": "baselines/camvid_source_only.py",
}
_WITHOUT_SOURCE = "idpl/camvid_source_free.py"
_METHOD_KEYS = ("jitter", "round_jitter", "noise", "blur", "restyle", "teacher_decay", "uda")
_LOAD, _LABELS, _PACK = (
    {"type": t} for t in ("LoadImageFromFile", "LoadAnnotations", "PackSegInputs")
)


def _fit_classes(head: dict[str, Any], count: int) -> None:
    """Drop what a head's config says about other classes than the user's."""
    if head.get("num_classes") != count:
        head.pop("out_channels", None)
        losses = head.get("loss_decode", [])
        for loss in losses if isinstance(losses, list) else [losses]:
            loss.pop("class_weight", None)
            if loss["type"] == "CrossEntropyLoss":
                loss.pop("use_sigmoid", None)
    head["num_classes"] = count


@dataclass
class Draft:
    """Everything that `init` has decided."""

    sets: dict[str, Folders]
    tables: dict[str, ClassTable]
    design: Design
    geometry: Geometry
    warmup_iters: int
    recipe: str
    checkpoint: str | None

    @cached_property
    def _method(self) -> Mapping[str, Any]:
        return shipped(RECIPES[self.recipe] if "source" in self.sets else _WITHOUT_SOURCE)

    @property
    def schedule(self) -> dict[str, int]:
        """The rounds share a third as many steps as the warm-up has."""
        rounds, steps = self._method["train_cfg"]["rounds"], 3 * max(50, self.warmup_iters // 9)
        if "source" not in self.sets and self.sets["target"].label_folder:
            rounds = 3
        elif "source" not in self.sets:
            # With no true label to hold them, small classes wear away in a longer run.
            steps = rounds * self._method["train_cfg"]["round_iters"]
        warmup_iters = 0 if self.checkpoint else self.warmup_iters
        return {"warmup_iters": warmup_iters, "rounds": rounds, "round_iters": steps // rounds}

    def text(self) -> str:
        sections: dict[str, Mapping[str, Any]] = {
            "Where the data is. Move a folder with, say, --cfg-options target_images=/new/place": {
                key: path for folders in self.sets.values() for key, path in folders.roots.items()
            },
            "The classes in id order. Add hard_classes=[…] to have their mean scored too": {
                "_metainfo": self._metainfo()
            },
            "Scaling and cropping. Keep `scale` the same in all pipelines": self._pipelines(),
            self._data_heading(): self._loaders(),
            "The segmentor. `uda` lists the loss terms, and the hooks prepare each round": {
                "model": self._model(),
                "custom_hooks": self._method["custom_hooks"],
            },
            "The schedule. Learning rates and checkpoints follow its counts": self._training(),
            "MMEngine's plumbing": self._runtime(),
        }
        return "\n".join(f"# {title}.\n{assignments(body)}" for title, body in sections.items())

    def _data_heading(self) -> str:
        heading = "The data. `encoding` maps what a mask holds to a class id, and 255 is ignored"
        warning = ".\n# SUPERVISED: this run trains on the target's own labels"
        return heading + warning * bool(self.sets["target"].label_folder)

    def _metainfo(self) -> dict[str, Any]:
        table = self.tables["source"]
        palette = dict(enumerate(default_palette(len(table.classes)))) | table.colours()
        return {"classes": [*table.classes], "palette": [[*colour] for colour in palette.values()]}

    def _pipelines(self) -> dict[str, Any]:
        geometry = self.geometry
        window = {"type": "RandomWindow", "size": geometry.crop, "scale": geometry.scale}
        pipelines = {
            "_train_pipeline": [_LOAD, _LABELS, window | {"zoom": (0.8, 1.25)}, _PACK],
            "test_pipeline": [_LOAD, *geometry.resize, _LABELS, _PACK],
        }
        if "val" in self.sets:
            flips = [{"type": "RandomFlip", "prob": chance} for chance in (0.0, 1.0)]
            views = {"type": "TestTimeAug", "transforms": [flips, [_LABELS], [_PACK]]}
            pipelines["tta_pipeline"] = [_LOAD, *geometry.resize, views]
        return pipelines

    def _loaders(self) -> dict[str, Any]:
        pair: dict[str, Any] = {"type": "DomainPair"}
        for name in ("source", "target"):
            if name in self.sets:
                pair[name] = self.sets[name].dataset(self.tables[name], "_train_pipeline")
        if self.sets["target"].label_folder:
            pair["supervised"] = True
        if temperature := self._method["train_dataloader"]["dataset"].get("rare_classes"):
            pair["rare_classes"] = temperature
        loaders: dict[str, Any] = {"train_dataloader": {"batch_size": BATCH_SIZE, "dataset": pair}}
        if "val" in self.sets:
            loaders["val_dataloader"] = {
                "batch_size": 1,
                "sampler": {"type": "DefaultSampler", "shuffle": False},
                "dataset": self.sets["val"].dataset(self.tables["val"], "test_pipeline"),
            }
            loaders["test_dataloader"] = Variable("val_dataloader")
        return loaders

    def _model(self) -> dict[str, Any]:
        model, count = copy.deepcopy(self.design.model), len(self.tables["source"].classes)
        for head in head_configs(model):
            _fit_classes(head, count)
        model["data_preprocessor"] |= {"size": self.geometry.crop}
        model["data_preprocessor"].pop("size_divisor", None)
        if "test_cfg" not in model:
            side = 2 * max(self.geometry.crop) if self.design.likes_crop_size else 1024
            model["test_cfg"] = {
                "mode": "slide",
                "crop_size": (side,) * 2,
                "stride": (side * 7 // 8,) * 2,
            }
        model = {key: value for key, value in model.items() if key not in _METHOD_KEYS}
        model |= {
            key: self._method["model"][key] for key in _METHOD_KEYS if key in self._method["model"]
        }
        model["uda"] = {name: term for name, term in model["uda"].items() if term}
        if "source" not in self.sets:
            del model["uda"]["source"]
        return model

    def _training(self) -> dict[str, Any]:
        loop = self._method["train_cfg"] | self.schedule | self.design.train_cfg
        start = {"load_from": self.checkpoint} if self.checkpoint else {}
        return start | {"train_cfg": loop, "optim_wrapper": self.design.optim_wrapper}

    def _runtime(self) -> dict[str, Any]:
        runtime = shipped("_base_/runtime.py")
        unused = () if "val" in self.sets else ("val_", "test_", "tta_")
        return {key: value for key, value in runtime.items() if not key.startswith(unused)}
