"""A dataset of plain folders, read as the files are."""

from __future__ import annotations

import colorsys
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS

from ..errors import InputError, some
from .images import ImageFormat
from .labels import LabelEncoding, Mask, align
from .pairing import Pairs, find_pairs, stem

Sample = dict[str, Any]
_CACHE_BYTES = 2**29


def default_palette(count: int) -> list[list[int]]:
    """Grey, then hues a golden angle apart."""
    shades = [colorsys.hsv_to_rgb(i * 0.381966 % 1, 0.8, 1 - i % 3 / 5) for i in range(count - 1)]
    return [[90, 90, 90], *([round(255 * band) for band in shade] for shade in shades)]


@DATASETS.register_module()
class FolderDataset(BaseSegDataset):
    """Images in `data_prefix.img_path` and, if there are any, masks in `seg_map_path`.

    Where the pipeline names `LoadImageFromFile` and `LoadAnnotations`, the dataset decodes the
    files itself. So pipelines keep the names that MMSeg's inference tools look for.

    Args:
        encoding: (value or RGB colour, class id) pairs. By default masks hold class ids and 255.
        image_format: the arguments of `ImageFormat`.
        img_suffix: how the images' names end, if the folder holds others too.
        seg_map_suffix: the same for masks.
        partly_labelled: allow images without a mask.
    """

    def __init__(
        self,
        encoding: Sequence[Sequence[object]] | None = None,
        image_format: Mapping[str, Any] | None = None,
        img_suffix: str = "",
        seg_map_suffix: str = "",
        partly_labelled: bool = False,
        pipeline: Sequence[Any] = (),
        **kwargs: Any,
    ) -> None:
        for key in ("ann_file", "reduce_zero_label"):
            if kwargs.get(key):
                raise InputError(f"FolderDataset takes no {key}. Use `indices` or `encoding`.")
        self.image_format = ImageFormat(**(image_format or {}))
        self.partly_labelled = partly_labelled
        self._cache: dict[str, Any] = {}
        self._cache_room = 0
        super().__init__(
            img_suffix=img_suffix,
            seg_map_suffix=seg_map_suffix,
            pipeline=self.with_own_loaders(pipeline),
            **kwargs,
        )
        num_classes = len(self.metainfo.get("classes", ()))
        self.encoding = LabelEncoding(encoding) if encoding else LabelEncoding.identity(num_classes)
        if wrong := set(self.encoding.ids.values()) - {*range(num_classes), self.ignore_index}:
            raise InputError(
                f"The encoding gives the class ids {some(wrong)}, but metainfo names "
                f"{num_classes} classes. Use ids from 0 to {num_classes - 1}, or 255."
            )

    def with_own_loaders(self, pipeline: Sequence[Any]) -> list[Any]:
        own = {"LoadImageFromFile": self.load_image, "LoadAnnotations": self.load_labels}

        def swap(step: Any) -> Any:
            if isinstance(step, Mapping) and step["type"] == "TestTimeAug":
                return {**step, "transforms": [[*map(swap, steps)] for steps in step["transforms"]]}
            return own.get(step["type"], step) if isinstance(step, Mapping) else step

        return [swap(step) for step in pipeline]

    def _pairs(self) -> Pairs:
        folders = self.data_prefix["img_path"], self.data_prefix.get("seg_map_path")
        return find_pairs(*folders, self.img_suffix, self.seg_map_suffix)

    def _records(self, pairs: Pairs) -> list[Sample]:
        return [
            {"img_path": image, "seg_fields": []} | ({"seg_map_path": mask} if mask else {})
            for image, mask in pairs.masks.items()
        ]

    def _lacking_masks(self, pairs: Pairs) -> list[str]:
        is_content = self.partly_labelled and any(pairs.masks.values())
        if "seg_map_path" not in self.data_prefix or is_content:
            return []
        return [image for image, mask in pairs.masks.items() if mask is None]

    def load_data_list(self) -> list[Sample]:
        pairs = self._pairs()
        if lacking := self._lacking_masks(pairs):
            raise InputError(
                f"{self.data_prefix['seg_map_path']}: has no mask for {some(lacking, 3)}. Add "
                "them, named like their images, or remove those images."
            )
        return self._records(pairs)

    def survey(self) -> tuple[list[Sample], list[str]]:
        """The records, and a line on each file without a partner, which is no error here."""
        pairs = self._pairs()
        problems = [f"{p}: has no mask. Add one, or remove it." for p in self._lacking_masks(pairs)]
        problems += [f"{p}: has no image. Add one, or remove it." for p in pairs.spare_masks]
        records, chosen = self._records(pairs), self._indices
        if isinstance(chosen, int):
            return records[:chosen] if chosen >= 0 else records[chosen:], problems
        return records if chosen is None else [records[index] for index in chosen], problems

    def prepare_data(self, idx: int) -> Any:
        packed = super().prepare_data(idx)
        samples = packed.get("data_samples", []) if packed else []
        for sample in samples if isinstance(samples, list) else [samples]:
            sample.set_metainfo({"name": image_name(self, sample.img_path)})
        return packed

    def keep_decoded(self) -> None:
        """Decode each file once, if that is likely to take under half a gigabyte.

        The images are read now, so that workers share them and they do not fragment the heap.
        """
        first, _ = self.image_format.read(self.get_data_info(0)["img_path"])
        self._cache_room = _CACHE_BYTES if first.nbytes * len(self) <= _CACHE_BYTES else 0
        for index in range(len(self)):
            if self._cache_room < first.nbytes:
                break
            self._cached(self.get_data_info(index)["img_path"], self.image_format.read)

    def _cached(self, path: str, read: Callable[[str], tuple[np.ndarray, Any]]) -> Any:
        if path in self._cache:
            pixels, extra = self._cache[path]
            return pixels.copy(), extra
        pixels, extra = read(path)
        if pixels.nbytes <= self._cache_room:
            self._cache_room -= pixels.nbytes
            self._cache[path] = pixels.copy(), extra
        return pixels, extra

    def load_image(self, sample: Sample) -> Sample:
        image, orientation = self._cached(sample["img_path"], self.image_format.read)
        shape = image.shape[:2]
        return sample | dict(img=image, img_shape=shape, ori_shape=shape, orientation=orientation)

    def load_labels(self, sample: Sample) -> Sample:
        if "seg_map_path" not in sample:
            raise InputError(f"{sample['img_path']} has no mask. Set data_prefix.seg_map_path.")
        labels, _ = self._cached(
            sample["seg_map_path"], lambda path: (self.read_labels(path), None)
        )
        return sample | dict(gt_seg_map=self.fit_labels(labels, sample), seg_fields=["gt_seg_map"])

    def read_labels(self, path: str) -> np.ndarray:
        """One mask file's H×W class ids."""
        return self.encoding.decode(Mask.read(path))

    def fit_labels(self, labels: np.ndarray, sample: Sample) -> np.ndarray:
        return align(labels, sample["ori_shape"], sample["orientation"], sample["seg_map_path"])


def image_name(dataset: BaseSegDataset, path: str) -> str:
    """An image's path below its dataset's image folder, without the suffix."""
    return stem(Path(os.path.relpath(path, dataset.data_prefix["img_path"] or ".")).as_posix())
