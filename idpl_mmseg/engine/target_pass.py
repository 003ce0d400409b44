"""Predicting the target images in batches, shared out among the ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import batched, groupby, islice
from typing import Any, NamedTuple

import torch
from mmengine.dist import all_gather_object, get_dist_info
from torch import Tensor

from ..core.confidence import TopClass, class_logits, histogram, normalised_entropy, top_class
from ..datasets import DomainPair
from ..datasets.domains import evenly_spaced
from ..errors import InputError
from ..models.inference import cropped, logit_strips, padded
from ..parallel import in_threads

_BATCH_PIXELS = 2**22
_SAMPLED_PIXELS, _SAMPLE_BUDGET = 4096, 2**24

Group = Sequence[tuple[int, Tensor]]
"""Images of one size, each with its index."""


class Prediction(NamedTuple):
    """One target image's top class, C×bins histogram and mean normalised entropy, on the CPU."""

    image: int
    top: TopClass
    counts: Tensor
    entropy: float


class _Pending(NamedTuple):
    """A group's results, which a GPU has delivered once `arrival` is past."""

    images: list[int]
    tops: list[TopClass]
    entropy: Tensor
    arrival: torch.cuda.Event | None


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
    """

    def __init__(
        self, loop: Any, pipeline: Sequence[Any], batch_size: int = 4, zooms: Sequence[float] = (1,)
    ) -> None:
        self.loop, self.model, self.batch_size, self.zooms = loop, loop.model, batch_size, zooms
        self.images = TargetImages(loop.data, loop.data.target_pipeline(pipeline))
        self.offsets: Tensor | None = None

    def groups(self, indices: Sequence[int], stack: ExitStack) -> Iterator[Group]:
        """This rank's share of `indices`, in order. `stack` closes the workers."""
        rank, world_size = get_dist_info()
        batches = [*batched(indices, self.batch_size)][rank::world_size]
        own = [index for batch in batches for index in batch]
        if not own:
            return
        images = stack.enter_context(self.loop.load(self.images, own))
        for batch in batches:
            yield from _stackable(zip(batch, islice(images, len(batch)), strict=True))

    def predict(self, indices: Sequence[int], stack: ExitStack) -> Iterator[Prediction]:
        pending = map(self._reduce, self.groups(indices, stack))
        is_ahead = self.loop.device.type == "cuda"  # it predicts on while the CPU counts
        for predictions in (
            in_threads(self._count, pending, 2) if is_ahead else map(self._count, pending)
        ):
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
        images = torch.stack([image.to(self.loop.device, non_blocking=True) for _, image in group])
        inputs = padded(model, model.normalise(images))
        for strip in map(
            class_logits, cropped(logit_strips(model, inputs, self.zooms), images.shape[2:])
        ):
            yield strip if self.offsets is None else strip + self.offsets[:, None, None]

    @torch.no_grad()
    def _reduce(self, group: Group) -> _Pending:
        device, parts = self.loop.device, [list[TopClass]() for _ in group]
        entropy = torch.zeros(len(group), device=device)
        with self.loop.autocast():
            for strip in self.strips(group):
                # A sixty-fourth of the pixels is plenty for a mean.
                share = strip.shape[2] / group[0][1].shape[1]
                entropy += normalised_entropy(strip[..., ::8, ::8]).mean((1, 2)) * share
                for tops, logits in zip(parts, strip, strict=True):
                    tops.append(top_class(logits))
        # Apple's GPUs have no event to wait for, so their copies block.
        fetch = partial(Tensor.to, device="cpu", non_blocking=device.type == "cuda")
        return _Pending(
            [index for index, _ in group],
            [
                TopClass(*(fetch(torch.cat(rows)) for rows in zip(*tops, strict=True)))
                for tops in parts
            ],
            fetch(entropy),
            torch.cuda.current_stream(device).record_event() if device.type == "cuda" else None,
        )

    def _count(self, pending: _Pending) -> list[Prediction]:
        if pending.arrival:
            pending.arrival.synchronize()
        predictions = []
        for index, top, mean in zip(
            pending.images, pending.tops, pending.entropy.tolist(), strict=True
        ):
            if not mean >= 0:
                raise InputError(
                    f"The model predicts NaN on {self.loop.data.target_path(index)}. "
                    "Check the file, or set train_cfg.precision=float32."
                )
            predictions.append(Prediction(index, top, histogram(top, self.model.num_classes), mean))
        return predictions


def _stackable(images: Iterable[tuple[int, Tensor]]) -> Iterator[Group]:
    """Runs of images of one size, each within a budget of pixels."""
    for (_, height, width), run in groupby(images, lambda item: item[1].shape):
        yield from batched(run, max(1, _BATCH_PIXELS // (height * width)))
