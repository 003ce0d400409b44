"""A second opinion on the target's pixels, from a frozen foundation model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..core.prototypes import Patches, Prototypes
from ..core.resampling import resize
from ..datasets import Crops, PhaseBatches
from ..datasets.folder import Sample
from ..errors import InputError, check_count, check_number
from ..models.backbones import TimmBackbone
from ..models.weights import load_backbone
from .console import progress

_TILE = 37  # patches a side, as DINOv2 was trained; it also keeps the cost linear in the area
_PATCHES_PER_CROP = 512
_KEPT_BYTES = 2**28


def _tiles(length: int, stride: float) -> Iterator[tuple[slice, int]]:
    """Cut `length` pixels into near-equal spans of whole patches. Gives each with their number."""
    patches = max(1, round(length / stride))
    count = -(-patches // _TILE)
    for first, last in pairwise(patches * place // count for place in range(count + 1)):
        yield slice(round(first * length / patches), round(last * length / patches)), last - first


class Guide:
    """Fits class prototypes on source crops, and gives their evidence on target images.

    It helps to label, and is no part of the trained model.

    Args:
        model_name: a timm name.
        pretrained: its weights: a file, a URL, a huggingface.co name or "auto".
        patch_stride: images are enlarged until a patch covers this many of their pixels.
        crops: how many source crops the prototypes come from.
    """

    def __init__(
        self,
        model_name: str = "vit_small_patch14_dinov2.lvd142m",
        pretrained: str = "auto",
        patch_stride: float = 10,
        crops: int = 128,
    ) -> None:
        if not isinstance(model_name, str) or not isinstance(pretrained, str):
            raise InputError("The guide needs a name as model_name, and weights as pretrained.")
        check_number("The guide's patch_stride", patch_stride, 2)
        check_count("The guide's crops", crops, 10)
        self.model_name, self.pretrained = model_name, pretrained
        self.patch_stride, self.crops = patch_stride, crops
        self._prototypes: Prototypes | None = None
        self._kept: dict[int, Tensor] = {}
        self._room = _KEPT_BYTES

    def load(self, loop: Any) -> None:
        """Call this before training, so that missing weights do not cost a warm-up."""
        if "source" not in loop.data.domains:
            raise InputError("PLDGHook's guide learns from the source. Add one, or set guide=None.")
        self.loop = loop
        bands = loop.model.plain_config["backbone"].get("in_channels", 3)
        self.network = TimmBackbone(self.model_name, out_indices=[-1], in_channels=bands)
        try:
            load_backbone(self.network, self.pretrained)
        except InputError as error:
            raise InputError(
                f"Could not load the weights ({self.pretrained}) of the guide {self.model_name}: "
                f"{error.__cause__ or error!r}\nA download needs the network. Or give PLDGHook a "
                "file of this model as guide=dict(pretrained=FILE), or run `init --recipe plus`."
            ) from error
        self.network.to(loop.device).eval()

    def fit(self) -> Prototypes:
        """Once, on crops that depend on the seed alone, so that ranks and resumed runs agree."""
        if self._prototypes:
            return self._prototypes
        loop = self.loop
        phase = next(phase for phase in loop.phases if phase.round)
        batches = PhaseBatches(loop.data, phase, {"source": 1}, (1, 1), loop.seed)
        by_image = defaultdict[str, list[Patches]](list)
        with progress("guide", self.crops, "crop") as bar:
            for step in range(self.crops):
                sample = batches.draw("source", "source", step)
                by_image[sample["data_samples"].img_path].append(self._patches(sample))
                bar.update()
        self._prototypes = Prototypes.fit([*map(Patches.joined, by_image.values())])
        names = loop.data.metainfo["classes"]
        loop.runner.logger.info(
            f"The guide has a trust of {self._prototypes.trust:.2f}, and no opinion on these "
            f"classes: {[names[c] for c in self._prototypes.unknown]}"
        )
        return self._prototypes

    def evidence(self, index: int, image: Tensor) -> Tensor:
        """C×h×w for a bands×H×W target image. It never changes, so later rounds reuse it."""
        if (evidence := self._kept.get(index)) is None:
            evidence = self._by_tile(image, self.fit().evidence).half()
            self._room -= evidence.nbytes
            if self._room >= 0:
                self._kept[index] = evidence
        return evidence.to(self.loop.device).float()

    def _patches(self, sample: Sample) -> Patches:
        crop = Crops.stack([sample], (1, 1))
        features = self._by_tile(crop.images[0], lambda features: features)
        masks = crop.labels == torch.arange(self.loop.model.num_classes).view(-1, 1, 1)
        shares = F.adaptive_avg_pool2d(masks.float(), (features.size(1), features.size(2)))
        chosen = torch.randperm(shares[0].numel(), generator=torch.Generator().manual_seed(0))
        return Patches(*(x.flatten(1).T[chosen[:_PATCHES_PER_CROP]] for x in (features, shares)))

    @torch.no_grad()
    def _by_tile(self, image: Tensor, reduce: Callable[[Tensor], Tensor]) -> Tensor:
        """`reduce` of each tile's D×h×w features, joined."""
        loop, patch = self.loop, self.network.model.feature_info.reduction()[-1]

        def look(tile: Tensor, *patches: int) -> Tensor:
            inputs = loop.model.normalise(tile[None].to(loop.device))
            with loop.autocast():
                (features,) = self.network(resize(inputs, [patch * n for n in patches]))
            return reduce(F.normalize(features[0].float().cpu(), dim=0) * len(features[0]) ** 0.5)

        down, across = ([*_tiles(length, self.patch_stride)] for length in image.shape[1:])
        return torch.cat(
            [torch.cat([look(image[:, y, x], h, w) for x, w in across], 2) for y, h in down], 1
        )
