"""A dataset of plain folders, read as the files are."""

from __future__ import annotations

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
from .pairing import SUFFIXES, check_distinct, ends_with, list_files, pair, stem

Sample = dict[str, Any]
_CACHE_BYTES = 2**29


def find_pairs(
    images: str | Path, labels: str | Path | None, img_suffix: str = "", seg_map_suffix: str = ""
) -> dict[str, str | None]:
    """Each image below `images`, in order, with its mask below `labels` if it has one."""
    files = [file for file in list_files(images) if ends_with(file, img_suffix)]
    masks: list[str] = []
    if labels is not None:
        masks = [file for file in list_files(labels) if ends_with(file, seg_map_suffix)]
        image_root, mask_root = Path(images).resolve(), Path(labels).resolve()
        if image_root == mask_root and not seg_map_suffix:
            raise InputError(
                f"{images} holds both images and masks. Say how the masks' names end, "
                "with --label-suffix (seg_map_suffix in a config)."
            )
        if mask_root.is_relative_to(image_root):
            taken = {(mask_root / mask).relative_to(image_root).as_posix() for mask in masks}
            files = [file for file in files if file not in taken]
    if not files:
        wanted = img_suffix or ", ".join(SUFFIXES)
        raise InputError(f"{images}: holds no image ending in {wanted}. Check the path.")
    check_distinct(images, files)
    pairs = pair(files, masks, labels) if labels is not None and masks else {}
    return {file: pairs.get(file) for file in files}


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

    def load_data_list(self) -> list[Sample]:
        images, labels = self.data_prefix["img_path"], self.data_prefix.get("seg_map_path")
        pairs = find_pairs(images, labels, self.img_suffix, self.seg_map_suffix)
        unpaired = [file for file, mask in pairs.items() if mask is None]
        if (
            labels is not None
            and unpaired
            and (len(unpaired) == len(pairs) or not self.partly_labelled)
        ):
            raise InputError(
                f"{labels}: has no mask for {some(unpaired)}. Add them, named like their "
                "images, or remove those images."
            )
        return [
            {"img_path": os.path.join(images, file), "seg_fields": []}
            | ({"seg_map_path": os.path.join(labels, mask)} if mask else {})
            for file, mask in pairs.items()
        ]

    def prepare_data(self, idx: int) -> Any:
        packed = super().prepare_data(idx)
        samples = packed.get("data_samples", []) if packed else []
        for sample in samples if isinstance(samples, list) else [samples]:
            sample.set_metainfo({"name": image_name(self, sample.img_path)})
        return packed

    def keep_decoded(self) -> None:
        """Decode each file once, as far as half a gigabyte goes."""
        self._cache_room = _CACHE_BYTES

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
