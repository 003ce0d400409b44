"""Predicting the target images in batches, shared out among the ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import batched, groupby, islice
from typing import Any, NamedTuple

import torch
from mmengine.dist import get_dist_info
from torch import Tensor
from torch.nn import functional as F

from ..core.confidence import TopClass, class_logits, histogram, normalised_entropy, top_class
from ..datasets import DomainPair
from ..errors import InputError
from ..models.inference import cropped, logit_strips
from .loading import loading

_BATCH_PIXELS = 2**22


class Prediction(NamedTuple):
    """One target image's top class, its C×bins histogram, and its mean normalised entropy."""

    image: int
    top: TopClass
    counts: Tensor
    entropy: float


@dataclass
class _Images:
    data: DomainPair
    pipeline: Callable[[dict[str, Any]], dict[str, Any]]

    def __call__(self, index: int) -> Tensor:
        image: Tensor = self.pipeline(self.data.target_image(index))["inputs"]
        return image


class TargetPass:
    """Predicts target images. Batches do not depend on the number of ranks, so neither do logits."""

    def __init__(self, loop: Any, pipeline: Sequence[Any], batch_size: int) -> None:
        self.loop, self.model, self.batch_size = loop, loop.model, batch_size
        self.images = _Images(loop.data, loop.data.target_pipeline(pipeline))

    def predict(self, indices: Sequence[int], stack: ExitStack) -> Iterator[Prediction]:
        """This rank's share of `indices`, in order. `stack` closes the workers."""
        rank, world_size = get_dist_info()
        batches = [*batched(indices, self.batch_size)][rank::world_size]  # noqa: B911
        own = [index for batch in batches for index in batch]
        if not own:
            return
        images = stack.enter_context(loading(self.images, own, num_workers=self.loop.num_workers))
        for batch in batches:
            for group in _stackable(zip(batch, islice(images, len(batch)), strict=True)):
                yield from self._predict_group(group)

    @torch.no_grad()
    def _predict_group(self, group: Sequence[tuple[int, Tensor]]) -> list[Prediction]:
        model, size = self.model, group[0][1].shape[1:]
        images = torch.stack([image for _, image in group]).to(self.loop.device)
        strips = logit_strips(model, _padded(model, model.normalise(images.float())))
        parts: list[list[TopClass]] = [[] for _ in group]
        entropy = torch.zeros(len(group), device=self.loop.device)
        with self.loop.autocast():
            for strip in cropped(strips, size):
                # A sixteenth of the pixels is plenty for a mean.
                sparse = normalised_entropy(class_logits(strip[..., ::4, ::4]))
                entropy += sparse.mean((1, 2)) * strip.shape[2] / size[0]
                for tops, logits in zip(parts, strip, strict=True):
                    tops.append(top_class(logits))
        predictions = []
        for (index, _), tops, mean in zip(group, parts, entropy.tolist(), strict=True):
            if not mean >= 0:
                raise InputError(
                    f"The model predicts NaN on {self.loop.data.target_image(index)['img_path']}. "
                    "Check the file, or set train_cfg.precision=float32."
                )
            top = TopClass(*map(torch.cat, zip(*tops, strict=True)))
            predictions.append(Prediction(index, top, histogram(top, model.num_classes), mean))
        return predictions


def _stackable(images: Iterable[tuple[int, Tensor]]) -> Iterator[Sequence[tuple[int, Tensor]]]:
    """Runs of images of one size, each within a budget of pixels."""
    for (_, height, width), run in groupby(images, lambda item: item[1].shape):
        yield from batched(run, max(1, _BATCH_PIXELS // (height * width)))  # noqa: B911


def _padded(model: Any, images: Tensor) -> Tensor:
    """Pad as the data preprocessor does when testing."""
    config = model.data_preprocessor.test_cfg or {}
    least, divisor = config.get("size") or (0, 0), config.get("size_divisor") or 1
    below, right = (
        max(wanted - length, -length % divisor)
        for wanted, length in zip(least, images.shape[2:], strict=True)
    )
    if not below and not right:
        return images
    return F.pad(images, (0, right, 0, below), value=model.data_preprocessor.pad_val)
