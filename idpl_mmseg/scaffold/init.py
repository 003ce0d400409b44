"""From a user's folders to a config."""

from __future__ import annotations

import os
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope
from mmseg.registry import MODELS

from ..datasets.images import ImageFormat
from ..deploy.trained import Trained
from ..engine.config import load_config, naming_mistyped_keys
from ..errors import InputError, check_choice, check_number
from ..models.assembly import IMAGENET
from ..models.weights import load_state
from ..store.config_text import parse
from ..store.files import atomic
from .backbones import Design, for_backbone, for_config
from .folders import Folders
from .geometry import CPU, GPU, Geometry, choose_geometry, choose_warmup_iters
from .survey import Images, class_widths
from .tables import class_tables
from .writing import RECIPES, Draft

Location = str | Path


def init(
    out: Location,
    *,
    target_images: Location,
    source_images: Location | None = None,
    source_labels: Location | None = None,
    target_labels: Location | None = None,
    val_images: Location | None = None,
    val_labels: Location | None = None,
    classes: Location | None = None,
    val_classes: Location | None = None,
    label_suffix: str | Sequence[str] = (),
    backbone: str | None = None,
    model: Location | None = None,
    pretrained: str | None = None,
    checkpoint: Location | None = None,
    recipe: str | None = None,
    scale: float | None = None,
) -> Draft:
    """Inspect the folders, write a self-contained config to `out`, and return what was chosen.

    The arguments are the options of `idpl-mmseg init`.
    """
    if recipe is not None:
        check_choice("--recipe", recipe, RECIPES)
    check_number("--scale", scale or 1, 0.01, 8)
    if Path(out).suffix != ".py":
        raise InputError(f"{out}: a config's name must end in .py.")
    given = {
        "source": (source_images, source_labels),
        "target": (target_images, target_labels),
        "val": (val_images, val_labels),
    }
    _check_given(given, has_checkpoint=bool(checkpoint), recipe=recipe)
    if backbone and model:
        raise InputError("--backbone and --model both choose the segmentor. Pass one.")
    wrapped = load_config(model).to_dict() if model else None
    trained = Trained.read(checkpoint, wrapped) if checkpoint else None
    design = _design(backbone, wrapped, model, trained)
    suffixes = [label_suffix] if isinstance(label_suffix, str) else label_suffix
    sets = {
        name: Folders.open(name, images, labels, suffixes)
        for name, (images, labels) in given.items()
        if images
    }
    _agree_on_format(sets, trained)
    tables = class_tables(sets, classes, val_classes, trained, design.model)
    first = sets.get("source", sets["target"])
    widths = {  # measuring also shows that each set's masks fit its table
        name: class_widths(folders.masks, tables[name])
        for name, folders in sets.items()
        if folders.masks
    }
    budget = GPU if torch.cuda.is_available() else CPU
    geometry = choose_geometry(
        first.images, sets["target"].images, widths.get("source"), budget, scale
    )
    if trained and scale is None and (tested := trained.tested_scale):
        geometry = replace(geometry, scale=tested)
    _fit_input(design.model, first.images, pretrained, trained)
    warmup_iters = choose_warmup_iters(first.images.count, geometry, budget)
    start = _absolute(str(trained.path)) if trained else None
    recipe = recipe or _best_recipe(design, first.images, geometry, len(tables["source"].classes))
    draft = Draft(sets, tables, design, geometry, warmup_iters, recipe, start)
    _write(Path(out), draft.text(), trained)
    return draft


def _best_recipe(design: Design, images: Images, geometry: Geometry, class_count: int) -> str:
    """The guide tells many classes apart, but blurs outlines, which decide a task of few."""
    is_scene = images.is_photo_like and class_count >= 5 and geometry.class_width >= 7
    is_its_equal = design.likes_crop_size  # a vision transformer
    downloads = design.model.get("pretrained") == "auto"
    return (
        "guided" if is_scene and images.count >= 10 and downloads and not is_its_equal else "plus"
    )


def _check_given(
    given: dict[str, tuple[Any, Any]], *, has_checkpoint: bool, recipe: str | None
) -> None:
    for name in ("source", "val"):
        if bool(given[name][0]) != bool(given[name][1]):
            raise InputError(f"--{name}-images and --{name}-labels go together. Pass both.")
    for (images, own), (_, labels) in product(given.values(), repeat=2):
        if (
            images
            and labels
            and labels != own
            and Path(images).resolve() in Path(labels).resolve().parents
        ):
            raise InputError(
                f"{images} also holds the masks {labels}. Give the images' own folder."
            )
    if not given["source"][0] and (not has_checkpoint or recipe == "source-only"):
        raise InputError(
            "There is nothing to learn the classes from. Pass --source-images and "
            "--source-labels, or a trained model as --checkpoint with an adapting recipe."
        )


def _absolute(source: str) -> str:
    return os.path.abspath(source) if os.path.exists(source) else source


def _design(
    backbone: str | None, wrapped: dict[str, Any] | None, origin: object, trained: Trained | None
) -> Design:
    if wrapped:
        design = for_config(wrapped, origin, is_trained=bool(trained))
    elif trained and not backbone:
        config = trained.config | {"model": trained.segmentor}
        design = for_config(config, trained.path, is_trained=True)
    else:
        design = for_backbone(backbone or "resnet18")
        del design.model["test_cfg"]  # the window is chosen with the crop
    return design


def _agree_on_format(sets: dict[str, Folders], trained: Trained | None) -> None:
    target = sets["target"].images
    if "val" in sets and sets["val"].images.image_format.keys() == target.image_format.keys():
        sets["val"].images.image_format = target.image_format  # as `predict` will read them
    wanted = (
        trained.segmentor.get("backbone", {}).get("in_channels", 3) if trained else target.bands
    )
    deepest = max((f.images.image_format for f in sets.values()), key=lambda f: f.get("white", 0))
    levels = {key: value for key, value in deepest.items() if key != "bands"}
    for folders in sets.values():
        if trained and trained.takes_raw_values:  # so equal values must stay equal in all sets
            folders.images.image_format = {**trained.image_format, **levels}
        if (folders.images.bands, wanted) == (3, 1):  # grey files count as three bands by default
            folders.images.image_format = folders.images.image_format | {"bands": 1}
        elif folders.images.bands != wanted:
            raise InputError(
                f"{folders.image_folder}: its images have {folders.images.bands} bands, and "
                f"{trained.path if trained else 'the target'} has {wanted}. Make them agree."
            )


def _fit_input(
    model: dict[str, Any], images: Images, pretrained: str | None, trained: Trained | None
) -> None:
    """Set the model's bands, normalisation and starting weights."""
    model["data_preprocessor"] = model.get("data_preprocessor") or {
        "type": "SegDataPreProcessor",
        **IMAGENET,
    }
    if trained:
        model["pretrained"] = None
        if trained.takes_raw_values:
            _scale_normalisation(model["data_preprocessor"], images)
        return
    model["data_preprocessor"].setdefault("test_cfg", {"size_divisor": 32})
    if pretrained:
        is_none = pretrained.casefold() == "none"
        model["pretrained"] = None if is_none else _absolute(pretrained)
        if is_none:
            model["backbone"].pop("init_cfg", None)
            model["backbone"].pop("train_from", None)
            if model["backbone"].get("norm_eval"):  # there are no statistics to freeze
                model["backbone"]["norm_eval"] = False
                model["backbone"].pop("norm_cfg", None)
    if images.bands != 3:
        model["backbone"]["in_channels"] = images.bands
    if not images.is_photo_like:
        pixels = images.pixels[:, ::-1] if images.bands == 3 else images.pixels
        mean, std = pixels.mean(0, dtype=float), pixels.std(0, dtype=float).clip(min=0.01)
        model["data_preprocessor"] |= {
            "mean": mean.round(3).tolist(),
            "std": std.round(3).tolist(),
            "bgr_to_rgb": images.bands == 3,
        }


def _scale_normalisation(preprocessor: dict[str, Any], images: Images) -> None:
    """Augmentation needs a 0–255 scale. This gives the network its raw input back."""
    image_format = ImageFormat(**images.image_format)
    bands, level = np.ones(image_format.bands), image_format.span / 255
    mean, std = preprocessor.get("mean") or 0, preprocessor.get("std") or 1
    preprocessor["mean"] = ((bands * mean - image_format.black) / level).tolist()
    preprocessor["std"] = (bands * std / level).tolist()


def _write(out: Path, text: str, trained: Trained | None) -> None:
    """Build the model once, so that one that cannot work is refused now."""
    with DefaultScope.overwrite_default_scope("mmseg"), naming_mistyped_keys():
        built = MODELS.build(ConfigDict(parse(text, out)["model"]))
    if trained:
        load_state(built, trained.state, trained.path, whole=True)
    if out.exists() and (old := out.read_bytes()) != _signed(old.partition(b"\n")[2]):
        raise InputError(
            f"{out} exists, and may hold your edits. Delete it, or choose another name."
        )
    with atomic(out) as file:
        file.write(_signed(text.encode()))


def _signed(text: bytes) -> bytes:
    """The checksum lets `init` replace its own output, and spare one that was edited."""
    return b"# An MMSeg config, written by idpl-mmseg init (%08x).\n" % zlib.crc32(text) + text
