"""The tasks and the recipes that the accuracy benchmark crosses."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from mmengine.config import Config

from idpl_mmseg.engine.config import load_config, shipped_configs

_load = cache(load_config)
_IDPL, _PLAIN = "idpl/{}.py", "idpl/{}_plain.py"
_ANEW = {"_delete_": True}
_STRICT = {"custom_hooks.0.rule.threshold": 0.95}
_QUICK = {"train_cfg.round_iters": 50, "custom_hooks.0.guide": {"crops": 64, "patch_stride": 14}}


@dataclass(frozen=True)
class Recipe:
    """A shipped config, with `{}` for the name of its data, and options on top of it.

    Attributes:
        labelled: train on this many target images' own labels too.
        chooser: the recipe whose "label these next" picks them. Without one, they are random.
    """

    title: str
    file: str
    options: Mapping[str, Any] = field(default_factory=dict)
    labelled: int = 0
    chooser: str | None = None


def _ablation(title: str, file: str = _PLAIN, **options: Any) -> Recipe:
    paths = {
        "rule": "custom_hooks.0.rule",
        "score": "custom_hooks.1.score",
        "heads": "model.uda.subdomain.discriminator.heads",
        "weight": "model.uda.subdomain.weight",
    }
    return Recipe(title, file, {paths[key]: value for key, value in options.items()})


METHODS = {
    "source_only": Recipe("source only", "baselines/{}_source_only.py"),
    "fixed": Recipe("fixed threshold", "baselines/{}_fixed.py"),
    "fixed_tuned": Recipe("fixed threshold, tuned", "baselines/{}_fixed.py", _STRICT),
    "cbst": Recipe("CBST", "baselines/{}_cbst.py"),
    "iast": Recipe("IAST", "baselines/{}_iast.py"),
    "intrada": Recipe("IntraDA", "baselines/{}_intrada.py"),
    "dacs": Recipe("DACS", "baselines/{}_dacs.py"),
    "mic": Recipe("MIC", "baselines/{}_mic.py"),
    "plain": Recipe("IDPL, plain", _PLAIN),
    "idpl": Recipe("**IDPL**", _IDPL),
    "plus": Recipe("**IDPL+**", "idpl/{}_plus.py"),
    "fixed_guided": Recipe("fixed threshold, guided", "baselines/{}_fixed_guided.py"),
    "guided": Recipe("**IDPL+**, guided", "idpl/{}_guided.py"),
    "quick": Recipe("**IDPL+**, guided, 50 steps", "idpl/{}_guided.py", _QUICK),
    "source_free": Recipe("without source data, 100 steps", "idpl/{}_source_free.py"),
    "oracle": Recipe("oracle (supervised)", "baselines/{}_oracle.py"),
    "dinov2": Recipe("**IDPL+**, DINOv2", "idpl/{}_dinov2_plus.py"),
}
ABLATIONS = {
    "rule_fixed": _ablation("labels: fixed threshold", rule={"type": "FixedRule", **_ANEW}),
    "rule_global": _ablation("labels: global thresholds", rule={"type": "GlobalRule", **_ANEW}),
    "split_per_class": _ablation("split: per-class median", score={"per_class": True}),
    "split_entropy": _ablation("split: entropy", score={"type": "EntropyScore"}),
    "split_random": _ablation("split: random", score={"type": "RandomScore"}),
    "heads_global": _ablation("discriminator: global", heads="global"),
    "heads_class": _ablation("discriminator: by class, no attention", heads="class"),
    "heads_none": _ablation("discriminator: none", weight=0),
}
CONTROLS = {"idpl_heads_none": _ablation("IDPL without its discriminator", _IDPL, weight=0)}
FEW_LABELS = {
    f"{how}_{count}": Recipe(f"{count} {how}", _PLAIN, {}, count, chooser)
    for count in (2, 5, 10)
    for how, chooser in (("random", None), ("chosen", "plain"))
}
RECIPES = METHODS | ABLATIONS | CONTROLS | FEW_LABELS


@dataclass(frozen=True)
class Task:
    """A pair of domains.

    Attributes:
        stem: its name in the configs under `idpl/`. Those under `baselines/` have its first word.
        target_labels: where the adaptation images' masks are, below the target's root.
        data: a config whose data replaces that of the recipes.
    """

    stem: str
    target_labels: str
    data: str | None = None

    def has(self, recipe: Recipe) -> bool:
        return bool(self._files(recipe))

    def _files(self, recipe: Recipe) -> list[Any]:
        # Where IDPL was never tuned, it is its own plain form.
        files = [recipe.file, *[_IDPL] * (recipe.file == _PLAIN)]
        names = (f.format(stem) for f in files for stem in (self.stem, self.stem.partition("_")[0]))
        return [path for name in names if (path := shipped_configs() / name).exists()]

    def config(self, recipe: Recipe, options: Mapping[str, Any]) -> Config:
        config = copy.deepcopy(_load(self._files(recipe)[0]))
        pair = config.train_dataloader.dataset
        if self.data:
            own = copy.deepcopy(_load(shipped_configs() / self.data))
            for key in ("data_root", "test_pipeline", "val_dataloader", "test_dataloader"):
                config[key] = own[key]
            pair.source, pair.target = (
                own.train_dataloader.dataset[d] for d in ("source", "target")
            )
            config.model.decode_head.num_classes = own.model.decode_head.num_classes
        if pair.get("supervised"):
            pair.target.data_prefix.seg_map_path = self.target_labels
        config.merge_from_dict({**recipe.options, **options})
        return config

    def adaptation_set(self, config: Config) -> dict[str, Any]:
        """The target images with their masks, for scoring alone."""
        target: dict[str, Any] = config.to_dict()["train_dataloader"]["dataset"]["target"]
        target["data_prefix"]["seg_map_path"] = self.target_labels
        return target | {"pipeline": []}


TASKS = {
    "camvid": Task("camvid_day2dusk", "dusk/labels"),
    "retina": Task("camvid_day2dusk", "chase/labels", data="idpl/stare2chase.py"),
    "gta5": Task("gta2cs", "gtFine/train"),
}
