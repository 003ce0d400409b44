"""Step 1: label the target at the start of each round."""

from __future__ import annotations

import copy
import heapq
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import batched
from typing import Any

import numpy as np
import torch
from mmengine.dist import all_gather_object, all_reduce, get_world_size, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS, TASK_UTILS
from torch import Tensor

from ..core import IGNORE
from ..core.confidence import TopClass, bin_values, keep_confident
from ..core.debiasing import class_offsets
from ..core.exposure import Reading, best_exposure
from ..core.ranking import label_next
from ..core.subdomains import Instances
from ..datasets.domains import evenly_spaced
from ..errors import InputError, check_count, check_numbers
from ..evaluation.health import labelling_health
from ..models.folding import folded
from ..models.terms import SourceLoss
from .console import progress
from .guide import Guide
from .round import Round
from .rules import LabellingRule
from .target_pass import Prediction, TargetPass

_KEPT_BYTES = 2**29


def _in_order(
    own: Iterable[Prediction], indices: Sequence[int], batch_size: int
) -> Iterator[tuple[int, Tensor, float, Prediction | None]]:
    """Every image's index, histogram and entropy on every rank, with its prediction if it is here.

    Ranks exchange histograms, so that each can replay the same recursion.
    """
    world_size = get_world_size()
    if world_size == 1:
        yield from ((p.image, p.counts, p.entropy, p) for p in own)
        return
    own, here = iter(own), dict[int, Prediction]()
    for window in batched(indices, batch_size * world_size):
        while max(here, default=-1) < window[-1] and (prediction := next(own, None)):
            here[prediction.image] = prediction
        shared = {i: (here[i].counts.int(), here[i].entropy) for i in window if i in here}
        for part in all_gather_object(shared):
            shared |= part
        for index in window:
            yield index, shared[index][0].long(), shared[index][1], here.pop(index, None)


class _LabelWriter:
    """Writes label PNGs beside the forward passes, and counts what they hold."""

    def __init__(self, round: Round, metainfo: Mapping[str, Any], stack: ExitStack) -> None:
        self.round, self.palette = round, metainfo["palette"]
        self._pool = stack.enter_context(ThreadPoolExecutor(2))
        self._queue: deque[tuple[Future[np.ndarray], int]] = deque()
        # Kept pixels per class; then the last round's, and those of them that stay the same.
        self._totals = np.zeros(len(self.palette) + 2, np.int64)

    def _write(self, name: str, labels: np.ndarray) -> np.ndarray:
        self.round.store.write_labels(name, labels, self.palette)
        kept = torch.from_numpy(labels).flatten().bincount(minlength=256)[: len(self.palette)]
        agreement = [0, 0]
        if self.round.previous and self.round.previous.has_labels:
            before = self.round.previous.read_labels(name)
            if before.shape == labels.shape:
                had = before != IGNORE
                agreement = [int(np.count_nonzero(m)) for m in (had, had & (before == labels))]
        return np.array([*kept.tolist(), *agreement])

    def submit(self, name: str, labels: Tensor) -> None:
        future = self._pool.submit(self._write, name, labels.cpu().numpy())
        self._queue.append((future, labels.numel()))
        while len(self._queue) > 16 or sum(size for _, size in self._queue) > 2**26:
            self._totals += self._queue.popleft()[0].result()

    def finish(self) -> tuple[Tensor, float | None]:
        """Wait for all ranks. Returns the kept pixels per class, and the labels' agreement."""
        totals = torch.from_numpy(sum((future.result() for future, _ in self._queue), self._totals))
        all_reduce(totals)
        earlier, same = totals[-2:].tolist()
        return totals[:-2], same / earlier if earlier else None


@HOOKS.register_module()
class PLDGHook(Hook):
    """Pseudo-label dynamic generation: one pass over the target, into the round store.

    Images are loaded and scaled by the config's `label_pipeline`, or else its `test_pipeline`.

    Args:
        rule: the labelling rule's config. Its type is `DynamicRule` unless it says otherwise.
        batch_size: images per forward pass on each rank.
        zooms: label from the mean prediction at these zooms, every second one mirrored.
        debias: take the source loss's class weights out of the logits first, but leave each
            class at least the share of pixels that it has in the source.
        exposures: gains to try on a few images each round. If the model tells the classes apart
            clearly better at one of them, it labels at that.
        guide: the arguments of a `Guide`, whose evidence joins the model's logits.
    """

    priority = "ABOVE_NORMAL"

    def __init__(
        self,
        rule: Mapping[str, Any] | None = None,
        batch_size: int = 4,
        zooms: Sequence[float] = (1,),
        debias: bool = False,
        exposures: Sequence[float] = (),
        guide: Mapping[str, Any] | None = None,
    ) -> None:
        check_numbers("PLDGHook's exposures", exposures or (), 0.1, 10)
        check_numbers("PLDGHook's zooms", zooms or [0], 0.1, 4)
        self.zooms, self.debias, self.exposures = zooms, debias, exposures
        check_count("PLDGHook's batch_size", batch_size, 1)
        self.rule: LabellingRule = TASK_UTILS.build({"type": "DynamicRule", **(rule or {})})
        if not isinstance(guide, Mapping | None):
            raise InputError(f"PLDGHook's guide is {guide!r}. Give dict() for one, or None.")
        self.batch_size, self.guide = batch_size, None if guide is None else Guide(**guide)

    def before_train(self, runner: Runner) -> None:
        pipeline = runner.cfg.get("label_pipeline") or runner.cfg.get("test_pipeline")
        if not pipeline:
            raise InputError("PLDGHook cannot load images. Add a test_pipeline to the config.")
        self.target = TargetPass(runner.train_loop, pipeline, self.batch_size, self.zooms)
        if self.guide:
            self.guide.load(runner.train_loop)
            self.target.guide = self.guide

    def before_round(self, runner: Runner, round: Round) -> None:
        data = runner.train_loop.data
        self.rule.start(len(data.metainfo["classes"]), round.number)
        if self.guide:
            prototypes = self.guide.fit()
            round.meta["guide"] = {"trust": prototypes.trust, "unknown": prototypes.unknown}
        if self.exposures:
            self.target.exposure = round.meta["exposure"] = self._find_exposure()
            runner.logger.info(f"Labelling at an exposure of {self.target.exposure}")
        if self.debias:
            self._find_offsets(runner.train_loop, round)
        previewed = evenly_spaced(len(data.names), self.rule.preview)
        others = sorted(set(range(len(data.names))) - set(previewed))
        title = f"round{round.number} labels"
        with (
            folded(self.target.model, runner.train_loop.dtype),
            ExitStack() as stack,
            progress(title, len(previewed) + len(data.names), "image") as bar,
        ):
            kept = self._preview(previewed, bar)
            again = self.target.predict(previewed, stack) if kept is None else kept
            own = heapq.merge(again, self.target.predict(others, stack), key=lambda p: p.image)
            self._label(own, data, round, _LabelWriter(round, data.metainfo, stack), bar)

    def _find_exposure(self) -> float:
        probe, readings = copy.copy(self.target), dict[float, Reading]()
        probe.zooms, probe.offsets, probe.guide = (1,), None, None
        for gain in sorted({1, *self.exposures}):
            probe.exposure = gain
            readings[gain] = Reading.of(probe.sample_logits())
        return best_exposure(readings)

    def _find_offsets(self, loop: Any, round: Round) -> None:
        self.target.offsets = None
        for term in loop.model.terms("round").values():
            if isinstance(term, SourceLoss):
                logits = self.target.sample_logits()
                offsets = class_offsets(logits, loop.data.source_frequency, term.class_weight.cpu())
                self.target.offsets, round.meta["offsets"] = (
                    offsets.to(loop.device),
                    offsets.tolist(),
                )

    def _preview(self, indices: list[int], bar: Any) -> list[Prediction] | None:
        """Show the rule some images. Returns this rank's predictions, unless they are too large."""
        kept: list[Prediction] = []
        room = _KEPT_BYTES
        with ExitStack() as stack:
            own = self.target.predict(indices, stack)
            for _, counts, _, prediction in _in_order(own, indices, self.batch_size):
                self.rule.observe(counts)
                bar.update()
                if prediction:
                    room -= counts.nbytes + sum(part.nbytes for part in prediction.top)
                    kept.append(prediction._replace(top=TopClass(*map(Tensor.cpu, prediction.top))))
                if room < 0:
                    kept.clear()
        return kept if room >= 0 else None

    def _label(
        self, own: Iterable[Prediction], data: Any, round: Round, writer: _LabelWriter, bar: Any
    ) -> None:
        names, classes = data.names, data.metainfo["classes"]
        pixels, confidence, thresholds = torch.zeros(
            3, len(names), len(classes), dtype=torch.float64
        )
        entropies, values = torch.zeros(len(names), dtype=torch.float64), bin_values(len(classes))
        for index, counts, entropy, prediction in _in_order(
            own, range(len(names)), self.batch_size
        ):
            thresholds[index] = self.rule.step(counts)
            pixels[index], entropies[index] = counts.sum(1), entropy
            confidence[index] = counts.double() @ values / pixels[index]
            if prediction:
                writer.submit(names[index], keep_confident(prediction.top, thresholds[index]))
            bar.update()
        round.instances = Instances(pixels, confidence, entropies)
        round.meta |= {"images": len(names), **labelling_health(pixels.sum(0), *writer.finish())}
        round.meta["thresholds"] = thresholds.mean(0).tolist()
        if is_main_process():
            picks = (
                pick for pick in label_next(round.instances) if not data.has_own_labels(pick[0])
            )
            round.meta["label_next"] = [[names[i], gain, classes[c]] for i, gain, c in picks]
            round.store.write_thresholds(names, classes, thresholds.numpy())
