"""Recording a step's forward and backward passes as a CUDA graph, and playing it back.

A step is thousands of small kernels, and a fast GPU runs them sooner than Python can launch them.
A graph repeats the kernels and none of the Python, so it is used only where that changes nothing.
"""

from __future__ import annotations

import pickle
import random
import warnings
from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from ..datasets import Batch

Outputs = list[dict[str, Tensor]]

_KNOWN_PACKAGES = {"idpl_mmseg", "mmcv", "mmengine", "mmseg", "timm", "torch", "torchvision"}


def are_known(parts: Iterable[object]) -> bool:
    """Other modules and hooks may count steps, or change a weight from one step to the next."""
    return all(type(part).__module__.partition(".")[0] in _KNOWN_PACKAGES for part in parts)


def _tensors(batch: Batch) -> list[Tensor]:
    return [*chain.from_iterable(batch.crops.values())]


class Replay:
    """Calls `passes` twice, to settle and to watch it, and from then on replays its recording.

    It goes back to plain calls if `passes` waits for the GPU, draws random numbers on the host or
    replaces a buffer, or if a batch has another shape.

    Args:
        passes: leaves a batch's gradients in `model`, and returns detached outputs.
        is_on: without it, every call is a plain one.
    """

    def __init__(self, passes: Callable[[Batch], Outputs], model: nn.Module, is_on: bool) -> None:
        self._passes, self._model, self.is_on, self._calls = passes, model, is_on, 0
        self._batch: Batch | None = None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._outputs: Outputs = []
        self._gradients: list[tuple[Tensor, Tensor | None]] = []

    def __call__(self, batch: Batch) -> Outputs:
        if not self.is_on:
            return self._passes(batch)
        self._batch, self._calls = self._batch or batch, self._calls + 1
        pairs = [*zip(_tensors(self._batch), _tensors(batch), strict=True)]
        if any(own.shape != new.shape or own.dtype != new.dtype for own, new in pairs):
            self.stop()
            return self._passes(batch)
        if self._calls <= 2:
            return self._passes(batch) if self._calls == 1 else self._watch(batch)
        for own, new in pairs:
            own.copy_(new)
        self._graph = self._graph or self._record(self._batch)
        self._graph.replay()
        for parameter, gradient in self._gradients:
            parameter.grad = gradient
        return self._outputs

    def stop(self) -> None:
        """Make only plain calls from now on, and give the recording's memory back."""
        was_recorded = self._graph is not None
        self.is_on, self._batch, self._graph = False, None, None
        self._outputs, self._gradients = [], []
        if was_recorded:
            torch.cuda.empty_cache()

    def _host_state(self) -> bytes:
        generators = torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()
        return pickle.dumps([generators, [buffer.data_ptr() for buffer in self._model.buffers()]])

    def _watch(self, batch: Batch) -> Outputs:
        before, mode = self._host_state(), torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                outputs = self._passes(batch)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        has_waited = any("called a synchronizing" in str(warning.message) for warning in caught)
        if has_waited or self._host_state() != before:
            self.stop()
        return outputs

    def _record(self, batch: Batch) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # The loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            self._outputs = self._passes(batch)
        self._gradients = [(parameter, parameter.grad) for parameter in self._model.parameters()]
        return graph
