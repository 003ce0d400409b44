"""The schedule: a warm-up, then rounds that each label, split and train."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

import torch
from mmengine.dist import barrier, broadcast, broadcast_object_list, get_dist_info, is_main_process
from mmengine.hooks import LoggerHook
from mmengine.model import is_model_wrapper
from mmengine.runner import BaseLoop, Runner
from mmseg.registry import DATASETS, LOOPS
from torch import Tensor

from ..core.schedule import Phase, for_round
from ..datasets import Batch, DomainPair, FolderDataset, PhaseBatches
from ..errors import InputError, check_count, check_number, some
from ..evaluation.health import collapsed
from ..evaluation.metric import as_stage
from ..models import UDASegmentor
from ..models.weights import load_segmentor
from ..store import WorkDir
from ..store.checkpoints import Checkpoint, read_checkpoint
from . import preflight
from .checkpointing import StageCheckpointHook, check_same_run
from .console import progress, say, score_table
from .interrupts import Interrupts
from .loading import loading
from .optimizer import choose_precision
from .round import Round
from .scoring import with_roots
from .tally import Tally, is_loss


@LOOPS.register_module()
class AdaptationLoop(BaseLoop):
    """Trains a `UDASegmentor` on a `DomainPair`, and scores each stage.

    Each phase restarts the optimizer, and runs one cosine cycle of the learning rate unless the
    config has a `param_scheduler`. `train_dataloader.batch_size` counts each domain's crops over
    all processes.

    Args:
        warmup_iters: steps on the source. 0 needs `load_from`.
        rounds: how often the target is labelled.
        round_iters: steps in each round.
        round_rates: the rounds' factor on the optimizer's rates: one value, or one per round.
        align_share: the last share of the warm-up, in which terms of the phase "align" apply.
        align_rate: that phase's factor on the rates.
        ramp: the share of each phase over which the rates rise.
        precision: "auto", "float32", "bfloat16" or "float16".
    """

    epoch, max_epochs = 0, 1

    def __init__(
        self,
        runner: Runner,
        dataloader: dict[str, Any],
        warmup_iters: int,
        rounds: int,
        round_iters: int,
        round_rates: float | Sequence[float] = 0.3,
        align_share: float = 0.0,
        align_rate: float = 0.2,
        ramp: float = 0.05,
        precision: str = "auto",
    ) -> None:
        check_number("train_cfg.ramp", ramp, 0, 1)
        self._runner, self.ramp = runner, ramp
        self.warmup_iters, self.round_iters = warmup_iters, round_iters
        self.phases = plan(warmup_iters, rounds, round_iters, round_rates, align_share, align_rate)
        self.phase, self.iter, self.max_iters = self.phases[0], 0, self.phases[-1].stop
        self.model: UDASegmentor = (
            runner.model.module if is_model_wrapper(runner.model) else runner.model
        )
        if not isinstance(self.model, UDASegmentor):
            raise InputError("AdaptationLoop trains a UDASegmentor. Set model.type to that.")
        self.device: torch.device = self.model.data_preprocessor.device
        self.dtype = choose_precision(precision, self.device, amp=self._take_over_optimizer())
        self.work_dir = WorkDir(runner.work_dir)
        self.curves: list[dict[str, Any]] = []
        self._tally = Tally()
        self._build_data(with_roots(dataloader, runner.cfg))
        self._take_over_loading()

    def _take_over_optimizer(self) -> bool:
        """Swap in our wrapper, which the Runner builds next. Returns whether `--amp` was given."""
        config = dict(self.runner.optim_wrapper)
        kind = config.get("type", "OptimWrapper")
        if kind not in {"OptimWrapper", "AmpOptimWrapper"}:
            raise InputError(f"optim_wrapper.type is {kind}. Use OptimWrapper.")
        config.pop("loss_scale", None)
        self.runner.optim_wrapper = config | {"type": "AdaptationOptimWrapper"}
        return bool(kind == "AmpOptimWrapper")

    def _build_data(self, config: dict[str, Any]) -> None:
        self.data: DomainPair = DATASETS.build(config.pop("dataset"))
        self.batch_size, self.num_workers = config.pop("batch_size"), config.pop("num_workers", 0)
        config.pop("persistent_workers", None)  # workers live for one phase, whatever it says
        if not isinstance(self.data, DomainPair) or config:
            raise InputError(
                "train_dataloader takes batch_size, num_workers and a DomainPair as its dataset"
                + (f". Remove {some(config)}." if config else ".")
            )
        check_count("train_dataloader.batch_size", self.batch_size, 1)
        check_count("train_dataloader.num_workers", self.num_workers)
        for dataset in self.data.domains.values():
            if isinstance(dataset, FolderDataset):
                dataset.keep_decoded()
        self.dataloader = _Steps(dataset=self.data, length=self.max_iters)
        self.runner.visualizer.dataset_meta = self.data.metainfo

    def _take_over_loading(self) -> None:
        """The Runner would resume from `load_from`, and fetch pretrained weights to overwrite."""
        runner = self.runner
        runner._has_loaded = True
        if self.work_dir.is_used and not runner._resume:
            raise InputError(
                f"{self.work_dir.folder} holds a run already. Pass --resume to go on with it, or "
                "another --work-dir."
            )
        if not self.warmup_iters and not runner._load_from:
            raise InputError("train_cfg.warmup_iters is 0. Set load_from to a trained model.")
        if runner._load_from or self.work_dir.checkpoints.latest():
            self.model.pretrained = None

    def autocast(self) -> AbstractContextManager[Any]:
        if self.dtype == torch.float32:
            return nullcontext()
        return torch.autocast(self.device.type, self.dtype)

    def run(self) -> torch.nn.Module:
        runner = self.runner
        for check in (preflight.check_hooks, preflight.check_terms, preflight.check_classes):
            check(self)
        self._saver = next(hook for hook in runner.hooks if isinstance(hook, StageCheckpointHook))
        self._log_every = next((h.interval for h in runner.hooks if isinstance(h, LoggerHook)), 50)
        self._interrupts = Interrupts()
        with self.work_dir.locked() if is_main_process() else nullcontext():
            resumed = self._start()
            runner.call_hook("before_train")
            runner.call_hook("before_train_epoch")
            for self.phase in self.phases:  # noqa: B020
                if self.iter < self.phase.stop:
                    self._train(resumed if self.iter > self.phase.start else None)
                elif not resumed and self.iter == 0:
                    self._saver.save(self)
                if self.iter == self.phase.stop >= self.warmup_iters:
                    self._close_stage()
            runner.call_hook("after_train_epoch")
            runner.call_hook("after_train")
        stages = self.work_dir.read_summary()["stages"]
        if stages and stages[-1]["mIoU"] is not None:
            say(f"\n{score_table(stages)}\n")
        say(f"The trained model is {self.work_dir.checkpoints.latest()}")
        model: torch.nn.Module = runner.model
        return model

    def _start(self) -> Checkpoint | None:
        """Load the weights to start or go on from. Returns the optimizer's state, if resuming."""
        runner, latest = self.runner, self.work_dir.checkpoints.latest()
        seeds, resumed = [runner.seed], None
        if latest:
            checkpoint = read_checkpoint(latest)
            check_same_run(self, checkpoint)
            runner.call_hook("after_load_checkpoint", checkpoint=checkpoint)
            self.model.load_state_dict(checkpoint.pop("state_dict"))
            self.iter, seeds = checkpoint["meta"]["iter"], [checkpoint["meta"]["seed"]]
            self.curves, resumed = checkpoint["uda"]["curves"], checkpoint
            schedulers = zip(
                runner.param_schedulers or (), checkpoint.get("param_schedulers", ()), strict=False
            )
            for scheduler, state in schedulers:
                scheduler.load_state_dict(state)
                for group, rate in zip(
                    runner.optim_wrapper.param_groups, scheduler.get_last_value(), strict=True
                ):
                    group[scheduler.param_name] = rate
            say(f"Resuming from {latest}")
        elif runner._load_from:
            load_segmentor(self.model, runner._load_from, whole=not self.warmup_iters)
        broadcast_object_list(seeds)
        self.seed = int(seeds[0])
        for term in {
            term for phase in self.phases for term in self.model.terms(phase.kind).values()
        }:
            term.prepare(self.data)
        say(f"Training on {self.device.type} in {str(self.dtype).removeprefix('torch.')}")
        return resumed

    def _train(self, resumed: Checkpoint | None) -> None:
        phase, optimizer = self.phase, self.runner.optim_wrapper
        if phase.round:
            self._label()
        optimizer.restart(self.device.type, self.dtype, self.model.uda.parameters())
        if resumed:
            optimizer.load_state_dict(resumed.pop("optimizer"))
        batches, done = self._batches(), self.iter - phase.start
        options = {"num_workers": self.num_workers, "pin_memory": self.device.type == "cuda"}
        title = phase.stage + " (aligning)" * (phase.kind == "align")
        self.runner.model.train()
        with (
            loading(batches.__getitem__, range(done, len(batches)), **options) as stream,
            progress(title, len(batches), "step", done) as bar,
            self._interrupts.deferred(),
        ):
            for batch in stream:
                signal = self.run_iter(batch)
                bar.update()
                if signal:
                    bar.close()
                    say(f"Stopped and saved at iteration {self.iter}. Pass --resume to go on.")
                    raise SystemExit(128 + signal)

    def _batches(self) -> PhaseBatches:
        rank, world_size = get_dist_info()
        needed = {d for term in self.model.terms(self.phase.kind).values() for d in term.domains}
        # Aligning holds as many crops as the source phase before it, half from each domain.
        shares = world_size * (2 if self.phase.kind == "align" else 1)
        counts = {domain: -(-self.batch_size // shares) for domain in sorted(needed)}
        store = self.work_dir.round(self.phase.round)
        size = self.model.data_preprocessor.size or (1, 1)
        labels = store if store.is_complete else None
        return PhaseBatches(
            self.data, self.phase, counts, size, self.seed, labels, rank, world_size
        )

    def run_iter(self, batch: Batch) -> int:
        """One step. Returns the number of a signal that asks to stop, or 0."""
        runner = self.runner
        if not runner.param_schedulers:
            runner.optim_wrapper.scale_rates(self.phase.rate_at(self.iter, self.ramp))
        runner.call_hook("before_train_iter", batch_idx=self.iter, data_batch=batch)
        self._tally.add(self.step(batch))

        done = self.iter + 1
        # Gradients that are still being accumulated cannot be saved.
        is_whole = runner.optim_wrapper.should_update() or done == self.phase.stop
        signal = self._interrupts.pending() if is_whole else 0
        saves = is_whole and (signal or done == self.phase.stop or done % self._saver.interval == 0)
        scalars = None
        if saves or done % self._log_every == 0:
            means = self._tally.take_means(done)
            self.curves.append({"iteration": done, **means})
            scalars = {name: mean for name, mean in means.items() if isinstance(mean, float)}
        runner.call_hook("after_train_iter", batch_idx=self.iter, data_batch=batch, outputs=scalars)
        self.iter = done
        if saves:
            self._saver.save(self)
        return signal

    def step(self, batch: Batch) -> dict[str, Tensor]:
        """Forward, backward and update, with no wait for the device."""
        phase, optimizer = self.phase, self.runner.optim_wrapper
        torch.manual_seed(phase.seed(self.seed, self.iter - phase.start, get_dist_info()[0]))
        if any(term.needs_teacher for term in self.model.terms(phase.kind).values()):
            began = self.warmup_iters if phase.round else 0
            self.model.uda.teacher.follow(self.model, self.iter - began)
        with optimizer.optim_context(self.runner.model), self.autocast():
            outputs: dict[str, Tensor] = self.runner.model(batch, mode="adapt", phase=phase.kind)
        optimizer.update_params(sum(value for name, value in outputs.items() if is_loss(name)))
        return outputs

    def _label(self) -> None:
        """Run the hooks that start a round, unless the store has their results."""
        number, runner = self.phase.round, self.runner
        store = self.work_dir.round(number)
        is_complete = store.is_complete
        barrier()  # all ranks have looked, before any can finish the store
        if is_complete or not any(hasattr(hook, "before_round") for hook in runner.hooks):
            return
        self._enter_eval()
        torch.manual_seed(self.phase.seed(self.seed, "labelling"))
        round = Round(number, store, self.work_dir.round(number - 1))
        runner.call_hook("before_round", round=round)
        if is_main_process():
            store.finish({"iteration": self.iter, **round.meta})
            self._report_labels(round)
        barrier()

    def _report_labels(self, round: Round) -> None:
        if "kept" not in round.meta:
            return
        classes, log = self.data.metainfo["classes"], self.runner.logger.log
        kept = ", ".join(f"{c} {k:.0%}" for c, k in zip(classes, round.meta["kept"], strict=True))
        log(logging.INFO, f"Kept in {self.phase.stage}: {kept}")
        first = self.work_dir.round(1)
        if first.is_complete and (gone := collapsed(classes, first.read_meta(), round.meta)):
            log(
                logging.WARNING,
                f"The model has all but stopped predicting {some(gone)}. "
                "The model from before adaptation is kept as warmup.pth.",
            )

    def _enter_eval(self) -> None:
        """Each rank has batch statistics of its own, and checkpoints hold the first's."""
        for buffer in self.model.buffers():
            broadcast(buffer)
        self.runner.model.eval()

    def _close_stage(self) -> None:
        """Score the stage that has just ended, unless that was done before an interruption."""
        name, runner, classes = self.phase.stage, self.runner, self.data.metainfo["classes"]
        is_scored = any(stage["name"] == name for stage in self.work_dir.read_summary()["stages"])
        barrier()
        if is_scored:
            return
        self._enter_eval()
        scores = as_stage(runner.val_loop.run() if runner.val_loop else {})
        if scores["mIoU"] is not None:
            say(f"{name}: mIoU {scores['mIoU']:.1f}")
        if is_main_process():
            stage, store = (
                {"name": name, "iteration": self.iter},
                self.work_dir.round(self.phase.round),
            )
            began = self.phase.start if self.phase.round else 0
            curves = [point for point in self.curves if point["iteration"] > began]
            labels = store.read_meta() if store.is_complete else None
            self.work_dir.record_health(stage | {"labels": labels, "curves": curves}, classes)
            self.work_dir.record_scores(stage | scores, classes, self.data.supervised)
        runner.call_hook("after_stage", name=name)
        barrier()


class _Steps(SimpleNamespace):
    """What MMEngine's hooks ask of a training dataloader: its dataset and its length."""

    def __len__(self) -> int:
        return int(self.length)


def plan(
    warmup_iters: int,
    rounds: int,
    round_iters: int,
    round_rates: float | Sequence[float],
    align_share: float,
    align_rate: float,
) -> list[Phase]:
    check_count("train_cfg.warmup_iters", warmup_iters)
    check_count("train_cfg.rounds", rounds)
    check_count("train_cfg.round_iters", round_iters, 1 if rounds else 0)
    check_number("train_cfg.align_share", align_share, 0, 1)
    check_number("train_cfg.align_rate", align_rate)
    source_iters = warmup_iters - round(align_share * warmup_iters)
    phases = [Phase("source", 0, source_iters)] if source_iters or not warmup_iters else []
    if source_iters < warmup_iters:
        phases.append(Phase("align", source_iters, warmup_iters, align_rate))
    for number in range(1, rounds + 1):
        start, rate = phases[-1].stop, for_round(round_rates, number)
        check_number("train_cfg.round_rates", rate)
        phases.append(Phase("round", start, start + round_iters, rate, number))
    return phases
