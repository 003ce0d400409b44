"""Step 3's discriminator heads: one per class, each attending to its own class.

With features z, class masks m and normalised entropy e:

    query_c = Wq_c · (mean of z weighted by m[c])
    A_c     = softmax over pixels(query_c · Wk_c z / √d + log(m[c] · (1 + e)))
    d_c     = head c's logit at each pixel, from z and the class context Σ A_c · z

The cost is O(pixels × classes). Shapes: N crops, C classes, D channels, P pixels.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .adversarial import Verdict


def class_masks(classes: Tensor, valid: Tensor, num_classes: int, size: tuple[int, int]) -> Tensor:
    """Average the one-hot form of N×H×W `classes` down to N×C×h×w, without ever building it.

    Pixels that are not `valid` count for no class.
    """
    batch, height, width = classes.shape
    rows = torch.arange(height, device=classes.device) * size[0] // height
    columns = torch.arange(width, device=classes.device) * size[1] // width
    cell, cells = (rows[:, None] * size[1] + columns).flatten(), size[0] * size[1]
    weight = valid.flatten(1).float()
    masks = weight.new_zeros(batch, num_classes * cells)
    masks.scatter_add_(1, classes.flatten(1).long() * cells + cell, weight)
    area = weight.new_zeros(cells).scatter_add_(0, cell, torch.ones_like(weight[0]))
    return (masks.view(batch, num_classes, cells) / area.clamp(min=1)).unflatten(2, size)


class ClassHeads(nn.Module):
    """All C heads as one batched operation. Without `attend`, A_c is just the class's mask."""

    def __init__(self, channels: int, num_classes: int, attend: bool = True) -> None:
        super().__init__()
        self.attend, self.scale = attend, channels**-0.5

        def per_class(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(num_classes, *shape) * self.scale)

        self.query, self.key = per_class(channels, channels), per_class(channels, channels)
        self.context = per_class(channels, channels)
        self.weight = per_class(channels)
        self.bias = nn.Parameter(torch.zeros(num_classes, 1))

    def attention(self, z: Tensor, masks: Tensor, entropy: Tensor) -> Tensor:
        """N×C×P weights that sum to 1 over P, from N×D×P, N×C×P and N×P."""
        shares = masks / masks.sum(2, keepdim=True).clamp(min=1e-6)
        if not self.attend:
            return shares
        query = torch.einsum("ncd,cdk->nck", shares @ z.mT, self.query)
        # Moving Wk to the query's side spares a key map per class.
        scores = torch.einsum("nck,cdk->ncd", query, self.key) @ z * self.scale
        prior = masks * (1 + entropy[:, None])
        return (scores + prior.log()).masked_fill(prior == 0, -1e30).softmax(2)

    def forward(self, z: Tensor, masks: Tensor, entropy: Tensor) -> Verdict:
        """Judge N×D×P features. Expects float32, outside autocast."""
        attention = self.attention(z, masks, entropy)
        context = torch.einsum("ncd,cdk->nck", attention @ z.mT, self.context)
        logits = (self.weight + context * self.scale) @ z + self.bias
        return Verdict(logits, attention, present=masks.sum(2) >= 1)
