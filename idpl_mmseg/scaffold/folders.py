"""One set of a user's images, with its masks, and the dataset config that reads it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..datasets.class_table import ClassTable
from ..datasets.pairing import ends_with, find_pairs, list_files
from ..errors import InputError, some
from ..store.config_text import Variable
from .survey import Images


@dataclass
class Folders:
    """The set `name`: "source", "target" or "val". Paths are absolute, so the config can move."""

    name: str
    image_folder: str
    label_folder: str | None
    label_suffix: str
    masks: list[str]
    images: Images

    @classmethod
    def open(
        cls, name: str, images: str | Path, labels: str | Path | None, suffixes: Sequence[str]
    ) -> Folders:
        image_folder, label_folder = os.path.abspath(images), labels and os.path.abspath(labels)
        files = list_files(label_folder) if label_folder else []
        suffix = next((s for s in suffixes if any(ends_with(file, s) for file in files)), "")
        pairs = find_pairs(image_folder, label_folder, seg_map_suffix=suffix).masks
        masks = [mask for mask in pairs.values() if mask]
        lacking = [os.path.relpath(image, image_folder) for image, m in pairs.items() if not m]
        if label_folder and lacking and not (name == "target" and masks):
            raise InputError(
                f"{label_folder}: has no mask for {some(lacking)}. Add them, named like their "
                "images, or remove those images."
            )
        return cls(name, image_folder, label_folder or None, suffix, masks, Images.survey([*pairs]))

    @property
    def roots(self) -> dict[str, str]:
        folders = {"images": self.image_folder, "labels": self.label_folder}
        return {f"{self.name}_{kind}": path for kind, path in folders.items() if path}

    def dataset(self, table: ClassTable, pipeline: str) -> dict[str, Any]:
        keys = zip(("img_path", "seg_map_path"), self.roots, strict=False)
        config: dict[str, Any] = {
            "type": "FolderDataset",
            "data_prefix": {key: f"${{{root}}}" for key, root in keys},
            "metainfo": Variable("_metainfo"),
        }
        optional = {
            "seg_map_suffix": self.label_suffix,
            "encoding": self.label_folder and [*table.ids.items()],
            "partly_labelled": self.name == "target" and bool(self.label_folder),
            "image_format": self.images.image_format,
        }
        return config | {k: v for k, v in optional.items() if v} | {"pipeline": Variable(pipeline)}
