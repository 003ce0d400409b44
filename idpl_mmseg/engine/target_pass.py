"""Predicting the target images in batches, shared out among the ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import batched, islice
from typing import Any, NamedTuple

import torch
from mmengine.dist import all_gather_object, get_dist_info
from torch import Tensor

from ..core.confidence import TopClass, class_logits, histogram, normalised_entropy, top_class
from ..core.exposure import exposed
from ..core.resampling import row_positions, rows_at
from ..datasets import DomainPair
from ..datasets.domains import evenly_spaced
from ..errors import InputError
from ..models.inference import cropped, logit_strips, padded
from ..parallel import stackable
from .guide import Guide
from .loading import loading

_BATCH_PIXELS = 2**22
_SAMPLED_PIXELS, _SAMPLE_BUDGET = 4096, 2**24

Group = Sequence[tuple[int, Tensor]]
"""Images of one size, each with its index."""


class Prediction(NamedTuple):
    """One target image's top class, its C×bins histogram, and its mean normalised entropy."""

    image: int
    top: TopClass
    counts: Tensor
    entropy: float


@dataclass
class TargetImages:
    data: DomainPair
    pipeline: Callable[[dict[str, Any]], dict[str, Any]]

    def __call__(self, index: int) -> Tensor:
        image: Tensor = self.pipeline(self.data.target_image(index))["inputs"]
        return image


class TargetPass:
    """Predicts target images. Batches do not depend on the number of ranks, so neither do logits.

    Attributes:
        offsets: added to each class's logit, if set.
        exposure: a gain on the images.
        guide: its evidence is added to the logits, if set.
    """

    def __init__(
        self, loop: Any, pipeline: Sequence[Any], batch_size: int = 4, zooms: Sequence[float] = (1,)
    ) -> None:
        self.loop, self.model, self.batch_size, self.zooms = loop, loop.model, batch_size, zooms
        self.images = TargetImages(loop.data, loop.data.target_pipeline(pipeline))
        self.offsets: Tensor | None = None
        self.exposure = 1.0
        self.guide: Guide | None = None

    def groups(self, indices: Sequence[int], stack: ExitStack) -> Iterator[Group]:
        """This rank's share of `indices`, in order. `stack` closes the workers."""
        rank, world_size = get_dist_info()
        batches = [*batched(indices, self.batch_size)][rank::world_size]
        own = [index for batch in batches for index in batch]
        if not own:
            return
        images = stack.enter_context(loading(self.images, own, num_workers=self.loop.num_workers))
        for batch in batches:
            loaded = zip(batch, islice(images, len(batch)), strict=True)
            yield from stackable(
                loaded, lambda item: [item[1].shape[1:]], len(batch), _BATCH_PIXELS
            )

    def predict(self, indices: Sequence[int], stack: ExitStack) -> Iterator[Prediction]:
        for group in self.groups(indices, stack):
            with torch.no_grad(), self.loop.autocast():
                predictions = self._reduce(group)
            yield from predictions

    def sample_logits(self) -> Tensor:
        """The P×C logits of a grid of pixels in a few evenly spaced images, on every rank."""
        affordable = _SAMPLE_BUDGET // self.images(0)[0].numel()
        indices = evenly_spaced(len(self.loop.data.names), max(2, min(24, affordable)))
        samples: dict[int, list[Tensor]] = {}
        with ExitStack() as stack, torch.no_grad(), self.loop.autocast():
            for group in self.groups(indices, stack):
                step = max(1, round((group[0][1][0].numel() / _SAMPLED_PIXELS) ** 0.5))
                for strip in self.strips(group):
                    for (index, _), logits in zip(group, strip[..., ::step, ::step], strict=True):
                        samples.setdefault(index, []).append(logits.flatten(1).T.cpu().clone())
        for part in all_gather_object(samples):
            samples |= part
        return torch.cat([rows for index in indices for rows in samples[index]])

    def strips(self, group: Group) -> Iterator[Tensor]:
        model = self.model
        images = torch.stack([image for _, image in group]).to(self.loop.device)
        inputs = padded(model, model.normalise(exposed(images, self.exposure)))
        size, top, guide = images.shape[2:], 0, self.guide
        evidence = torch.stack([guide.evidence(*item) for item in group]) if guide else None
        for logits in cropped(logit_strips(model, inputs, self.zooms), size):
            strip, rows = class_logits(logits), slice(top, top := top + logits.shape[2])
            if evidence is not None:
                positions = row_positions(evidence.shape[2], size[0])[rows]
                strip = strip + rows_at(evidence, positions, size[1])
            yield strip if self.offsets is None else strip + self.offsets[:, None, None]

    def _reduce(self, group: Group) -> list[Prediction]:
        parts: list[list[TopClass]] = [[] for _ in group]
        entropy = torch.zeros(len(group), device=self.loop.device)
        for strip in self.strips(group):
            # A sixty-fourth of the pixels is plenty for a mean.
            share = strip.shape[2] / group[0][1].shape[1]
            entropy += normalised_entropy(strip[..., ::8, ::8]).mean((1, 2)) * share
            for tops, logits in zip(parts, strip, strict=True):
                tops.append(top_class(logits))
        predictions = []
        for (index, _), tops, mean in zip(group, parts, entropy.tolist(), strict=True):
            if not mean >= 0:
                raise InputError(
                    f"The model predicts NaN on {self.loop.data.target_path(index)}. "
                    "Check the file, or set train_cfg.precision=float32."
                )
            top = TopClass(*map(torch.cat, zip(*tops, strict=True)))
            predictions.append(Prediction(index, top, histogram(top, self.model.num_classes), mean))
        return predictions
