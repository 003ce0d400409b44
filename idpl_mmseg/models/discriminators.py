"""Discriminators. Each reads what it needs from a view, and gives a verdict per pixel and head."""

from __future__ import annotations

from itertools import pairwise

from mmseg.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.adversarial import Verdict
from ..core.attention import ClassHeads, class_masks
from ..core.confidence import normalised_entropy
from ..core.resampling import full_precision, resize
from ..errors import InputError, check_choice, check_count
from .step import View

Evidence = tuple[Tensor, ...]
"""A discriminator's arguments, each with the crops on its first axis."""


class Discriminator(nn.Module):
    def build(self, probe: View) -> None:
        """Create the layers, sized by a dry forward pass of the segmentor."""
        raise NotImplementedError

    def read(self, view: View) -> Evidence:
        raise NotImplementedError


@MODELS.register_module()
class SelfAttentionDiscriminator(Discriminator):
    """A light trunk on the segmentor's features, and one attending head per class.

    Args:
        channels: the trunk's width.
        stride: features are judged at about this stride.
        feature_index: which feature map to read. By default, the deepest that the head reads.
        heads: "attention"; or, for ablations, "class" (no attention) or "global" (one head).
    """

    def __init__(
        self,
        channels: int = 64,
        stride: int = 8,
        feature_index: int | None = None,
        heads: str = "attention",
    ) -> None:
        super().__init__()
        check_count("SelfAttentionDiscriminator's channels", channels, 1)
        check_count("SelfAttentionDiscriminator's stride", stride, 1)
        check_choice("SelfAttentionDiscriminator's heads", heads, ("attention", "class", "global"))
        self.channels, self.stride, self.kind = channels, stride, heads
        self.feature_index = feature_index

    def build(self, probe: View) -> None:
        available = range(len(probe.features))
        if self.feature_index is None:
            read = probe.model.decode_head.in_index
            self.index = max(available[i] for i in ([read] if isinstance(read, int) else read))
        elif -len(available) <= self.feature_index < len(available):
            self.index = self.feature_index
        else:
            raise InputError(f"feature_index is {self.feature_index}. Choose from {[*available]}.")
        self.create(self._features(probe).shape[1], probe.logits.shape[1])

    def create(self, in_channels: int, num_classes: int) -> None:
        self.project = nn.Conv2d(in_channels, self.channels, 1)
        self.mix = nn.Conv2d(self.channels, self.channels, 3, padding=1)
        count = 1 if self.kind == "global" else num_classes
        self.heads = ClassHeads(self.channels, count, attend=self.kind == "attention")

    def _features(self, view: View) -> Tensor:
        features = view.features[self.index]
        return features if isinstance(features, Tensor) else features[0]  # ViT adds a class token

    def read(self, view: View) -> Evidence:
        height, width = (max(1, round(length / self.stride)) for length in view.labels.shape[1:])
        masks = class_masks(view.best_guess(), view.valid, view.logits.shape[1], (height, width))
        entropy = normalised_entropy(resize(view.logits.detach(), (height, width)))
        return self._features(view), masks, entropy

    def forward(self, features: Tensor, masks: Tensor, entropy: Tensor) -> Verdict:
        """Judge N×D×·×· features, given N×C×h×w class masks and N×h×w normalised entropy."""
        z = resize(self.project(features), masks.shape[2:])
        # Backbones differ in the scale of their features by orders of magnitude.
        z = F.normalize(z.float(), dim=1) * self.channels**0.5
        z = F.leaky_relu(self.mix(F.leaky_relu(z, 0.2)), 0.2)
        if self.kind == "global":
            masks = masks.sum(1, keepdim=True)
        with full_precision():
            verdict: Verdict = self.heads(
                z.float().flatten(2), masks.flatten(2), entropy.flatten(1)
            )
        return verdict


@MODELS.register_module()
class OutputDiscriminator(Discriminator):
    """Five 4×4 convolutions of stride 2 on the prediction.

    Args:
        reads: "probability" (AdaptSegNet) or "self_information", −p·log p (IntraDA).
        channels: the first layer's width; each of the next three doubles it.
    """

    def __init__(self, reads: str = "probability", channels: int = 64) -> None:
        super().__init__()
        check_choice("OutputDiscriminator's reads", reads, ("probability", "self_information"))
        check_count("OutputDiscriminator's channels", channels, 1)
        self.reads, self.channels = reads, channels

    def build(self, probe: View) -> None:
        widths = [probe.logits.shape[1], *(self.channels << depth for depth in range(4)), 1]
        self.layers = nn.ModuleList(nn.Conv2d(a, b, 4, 2, 1) for a, b in pairwise(widths))

    def read(self, view: View) -> Evidence:
        maps = view.log_probs.exp()
        if self.reads == "self_information":
            maps = -maps * view.log_probs
        valid = view.valid[:, None].float()
        return maps * valid, valid

    def forward(self, maps: Tensor, valid: Tensor) -> Verdict:
        for layer in self.layers[:-1]:
            maps = F.leaky_relu(layer(maps), 0.2)
        logits = self.layers[-1](maps).float()
        weights = F.adaptive_avg_pool2d(valid, logits.shape[2:]).flatten(2)
        total = weights.sum(2, keepdim=True)
        return Verdict(logits.flatten(2), weights / total.clamp(min=1e-6), total[..., 0] > 0)
