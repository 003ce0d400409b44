"""An averaged copy of the segmentor."""

from __future__ import annotations

import torch
from torch import nn

from ..errors import check_number


class Teacher(nn.Module):
    """Follows a student with the decay `min(1 − 1/(t + 1), decay)`, and stays in eval mode."""

    def __init__(self, segmentor: nn.Module, decay: float) -> None:
        super().__init__()
        check_number("teacher_decay", decay, 0, 1)
        self.segmentor, self.decay = segmentor.requires_grad_(False).eval(), decay

    def train(self, mode: bool = True) -> Teacher:
        return super().train(False)

    @torch.no_grad()
    def follow(self, student: nn.Module, step: int) -> None:
        """Step 0 copies the student."""
        theirs = dict(student.named_parameters()) | dict(student.named_buffers())
        own = [*self.segmentor.named_parameters(), *self.segmentor.named_buffers()]
        pairs = [(value, theirs[name]) for name, value in own if value.is_floating_point()]
        share = 1 - min(1 - 1 / (step + 1), self.decay)
        torch._foreach_lerp_([a for a, _ in pairs], [b for _, b in pairs], share)
