"""The gallery's pictures: what the model makes of a few images at the end of a stage."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from ..core import IGNORE
from ..core.confidence import top_class
from ..core.resampling import resize
from ..datasets import Crops
from ..datasets.domains import evenly_spaced
from ..datasets.folder import image_name
from ..datasets.images import viewable
from ..datasets.transforms import resize_labels
from ..engine.target_pass import TargetImages
from ..models import SelfAttentionDiscriminator, View
from ..models.inference import padded
from ..store.samples import Picture

_WINDOW = 1024  # of a larger image, only the middle is shown
_SIDE = 320
_EXTREMES = 4
_ATTENDED = 3


def _middle(pixels: Any) -> Any:
    """Of an array or tensor whose last two axes are H×W."""
    top, left = (max(0, (length - _WINDOW) // 2) for length in pixels.shape[-2:])
    return pixels[..., top : top + _WINDOW, left : left + _WINDOW]


def _shown_size(shape: Sequence[int]) -> tuple[int, int]:
    factor = _SIDE / max(shape)
    return max(1, round(shape[0] * factor)), max(1, round(shape[1] * factor))


def _photo(image: Tensor) -> np.ndarray:
    pixels, size = viewable(image.permute(1, 2, 0).cpu().numpy()), _shown_size(image.shape[1:])
    return cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA)


class Photographer:
    def __init__(self, loop: Any) -> None:
        self.loop, self.model, self.data = loop, loop.model, loop.data
        self.store = loop.work_dir.round(loop.phase.round)
        self.colours = np.zeros((IGNORE + 1, 3), np.uint8)
        self.colours[: self.model.num_classes] = self.data.metainfo["palette"]

    @torch.no_grad()
    def take(self, count: int) -> list[Picture]:
        pictures = [*self._validation(count)] if self.loop.runner.val_loop else []
        if self.data.names and (steps := self.loop.runner.cfg.get("test_pipeline")):
            load = TargetImages(self.data, self.data.target_pipeline(steps))
            pictures += [*self._target(load, count), *self._extremes(load, count and _EXTREMES)]
        return pictures

    def _painted(self, labels: np.ndarray) -> np.ndarray:
        return self.colours[resize_labels(labels, _shown_size(labels.shape))]

    def _look(self, image: Tensor, labels: np.ndarray | None = None) -> View:
        # Stretched to the size that padding would give, so that every map covers the picture.
        shown = _middle(image)[None].float()
        shown = resize(shown, padded(self.model, shown).shape[2:])
        known = np.full((1, 1), IGNORE, np.uint8) if labels is None else _middle(labels).copy()
        known = resize_labels(known, shown.shape[2:])
        crops = Crops(shown, torch.from_numpy(known)[None], torch.ones_like(shown[:, 0]).bool())
        view: View = self.model.view(crops)
        with self.loop.autocast():
            view.features = self.model.extract_feat(self.model.normalise(view.images))
            _ = view.logits
        return view

    def _prediction(self, view: View, photo: np.ndarray) -> np.ndarray:
        return self.colours[top_class(resize(view.logits, photo.shape[:2])[0]).classes.cpu()]

    def _validation(self, count: int) -> Iterator[Picture]:
        dataset = self.loop.runner.val_loop.dataloader.dataset
        for index in evenly_spaced(len(dataset), count):
            sample = dataset[index]
            image, truth = (
                sample["inputs"],
                sample["data_samples"].gt_sem_seg.data[0].byte().numpy(),
            )
            photo = _photo(_middle(image))
            kinds = {
                "image": photo,
                "truth": self._painted(_middle(resize_labels(truth, image.shape[1:]))),
                "prediction": self._prediction(self._look(image), photo),
            }
            name = image_name(dataset, sample["data_samples"].img_path)
            yield from (Picture("validation", name, *item) for item in kinds.items())

    def _target(self, load: TargetImages, count: int) -> Iterator[Picture]:
        for index in evenly_spaced(len(self.data.names), count):
            name, image, labels = self.data.names[index], load(index), None
            if self.store.has_labels:
                labels = resize_labels(self.store.read_labels(name), image.shape[1:])
            view, photo = self._look(image, labels), _photo(_middle(image))
            kinds = {"image": photo, "prediction": self._prediction(view, photo)}
            if labels is not None:
                kinds["pseudo labels"] = self._painted(_middle(labels))
                kinds |= self._attention(view, kinds["image"])
            yield from (Picture("target", name, *item) for item in kinds.items())

    def _attention(self, view: View, photo: np.ndarray) -> dict[str, np.ndarray]:
        """The maps of the hard classes that the image holds, and then of its smallest others."""
        found = (m for m in self.model.uda.modules() if isinstance(m, SelfAttentionDiscriminator))
        if (discriminator := next((m for m in found if m.kind != "global"), None)) is None:
            return {}
        features, masks, entropy = discriminator.read(view)
        with self.loop.autocast():
            attention = discriminator(features, masks, entropy).attention[0].view_as(masks[0])
        classes, areas = self.data.metainfo["classes"], masks[0].sum((1, 2)).tolist()
        hard = self.data.metainfo.get("hard_classes", ())
        present = [c for c, area in enumerate(areas) if area >= 1]
        maps = {}
        for c in sorted(present, key=lambda c: (classes[c] not in hard, areas[c]))[:_ATTENDED]:
            heat = cv2.resize((attention[c] / attention[c].max()).cpu().numpy(), photo.shape[1::-1])
            coloured = cv2.applyColorMap((heat**0.5 * 255).astype(np.uint8), cv2.COLORMAP_INFERNO)
            maps[f"attention: {classes[c]}"] = cv2.addWeighted(
                photo, 0.35, coloured[..., ::-1], 0.8, 0
            )
        return maps

    def _extremes(self, load: TargetImages, count: int) -> Iterator[Picture]:
        split, names = self.store.read_subdomains(), self.data.names
        order = sorted(range(len(split)), key=lambda index: split[names[index]][::-1])
        count = min(count, len(order) // 2)
        for group, indices in (("easiest", order[::-1][:count]), ("hardest", order[:count])):
            for index in indices:
                yield Picture(group, names[index], "image", _photo(_middle(load(index))))
