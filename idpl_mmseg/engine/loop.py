"""The schedule: a warm-up, then rounds that each label, split and train."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from mmengine.dist import broadcast, get_dist_info, is_main_process
from mmengine.hooks import LoggerHook
from mmengine.model import is_model_wrapper
from mmengine.runner import BaseLoop, Runner
from mmseg.registry import LOOPS
from torch import Tensor

from ..core.schedule import plan
from ..datasets import Batch, PhaseBatches
from ..errors import InputError, check_count, check_number
from ..models import UDASegmentor
from ..store import WorkDir
from ..store.checkpoints import Checkpoint
from . import preflight, stages, takeover
from .checkpointing import StageCheckpointHook, restore
from .console import progress, say, score_table
from .interrupts import Interrupts
from .loading import loading
from .precision import autocast, choose_precision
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
        crops_per_pass: the most crops of each domain that a process holds in memory at once. A
            larger batch accumulates its gradients over several passes.
        one_cycle: let one cosine cycle span all rounds.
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
        crops_per_pass: int | None = None,
        one_cycle: bool = False,
    ) -> None:
        if crops_per_pass is not None:
            check_count("train_cfg.crops_per_pass", crops_per_pass, 1)
        check_number("train_cfg.ramp", ramp, 0, 1)
        self._runner, self.ramp, self.crops_per_pass = runner, ramp, crops_per_pass
        self.warmup_iters, self.round_iters = warmup_iters, round_iters
        self.phases = plan(
            warmup_iters, rounds, round_iters, round_rates, align_share, align_rate, one_cycle
        )
        self.phase, self.iter, self.max_iters = self.phases[0], 0, self.phases[-1].stop
        model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        if not isinstance(model, UDASegmentor):
            raise InputError("AdaptationLoop trains a UDASegmentor. Set model.type to that.")
        self.model = model
        self.device: torch.device = model.data_preprocessor.device
        self.dtype = choose_precision(precision, self.device, amp=takeover.optimizer(runner))
        self.work_dir, self.seed = WorkDir(runner.work_dir), int(runner.seed)
        self.curves: list[dict[str, Any]] = []
        self._tally = Tally()
        takeover.loading(self)
        self.data, self.batch_size, self.num_workers = takeover.data(runner, dataloader)
        self.dataloader = takeover.Steps(self.data, self.max_iters)

    def autocast(self) -> AbstractContextManager[Any]:
        return autocast(self.device, self.dtype)

    def enter_eval(self) -> None:
        """Each rank has batch statistics of its own, and checkpoints hold the first's."""
        for buffer in self.model.buffers():
            broadcast(buffer)
        self.runner.model.eval()

    def run(self) -> torch.nn.Module:
        runner = self.runner
        preflight.check(self)
        self._saver = next(hook for hook in runner.hooks if isinstance(hook, StageCheckpointHook))
        self._log_every = next((h.interval for h in runner.hooks if isinstance(h, LoggerHook)), 50)
        self._interrupts = Interrupts()
        with self.work_dir.locked() if is_main_process() else nullcontext():
            resumed = restore(self)
            for term in self.model.terms(*(phase.kind for phase in self.phases)).values():
                term.prepare(self.data)
            say(f"Training on {self.device.type} in {str(self.dtype).removeprefix('torch.')}")
            runner.call_hook("before_train")
            runner.call_hook("before_train_epoch")
            self._run_phases(resumed)
            runner.call_hook("after_train_epoch")
            runner.call_hook("after_train")
        summary = self.work_dir.read_summary()
        if summary["stages"] and summary["stages"][-1]["mIoU"] is not None:
            say(f"\n{score_table(summary['stages'])}\n")
        if self.data.supervised:
            say("This run was supervised: it trained on the target's own labels.")
        say(f"The trained model is {self.work_dir.checkpoints.latest()}")
        model: torch.nn.Module = runner.model
        return model

    def _run_phases(self, resumed: Checkpoint | None) -> None:
        for phase in self.phases:
            self.phase = phase
            if self.iter < phase.stop:
                if phase.round:
                    stages.open_round(self)
                self._train(resumed if self.iter > phase.start else None)
            elif not resumed and self.iter == 0:
                self._saver.save(self)
            if self.iter == phase.stop >= self.warmup_iters:
                stages.close_stage(self)

    def _train(self, resumed: Checkpoint | None) -> None:
        phase, optimizer = self.phase, self.runner.optim_wrapper
        optimizer.restart(self.device.type, self.dtype, self.model.uda.parameters())
        if resumed:
            optimizer.load_state_dict(resumed.pop("optimizer"))
        length, done = phase.stop - phase.start, self.iter - phase.start
        title = phase.stage + " (aligning)" * (phase.kind == "align")
        self.runner.model.train()
        with (
            self.stream(range(done, length)) as stream,
            progress(title, length, "step", done) as bar,
            self._interrupts.deferred(),
        ):
            for batch in stream:
                signal = self.run_iter(batch)
                bar.update()
                if signal:
                    bar.close()
                    say(f"Stopped and saved at iteration {self.iter}. Pass --resume to go on.")
                    raise SystemExit(128 + signal)

    def stream(self, steps: Sequence[int]) -> AbstractContextManager[Iterator[Batch]]:
        """These steps' batches of the current phase, from workers that load ahead."""
        pinned = self.device.type == "cuda"
        fetch = self.batches().__getitem__
        return loading(fetch, steps, num_workers=self.num_workers, pin_memory=pinned)

    def batches(self) -> PhaseBatches:
        """This rank's batches in the current phase."""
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
        self.step(batch)

        done, signal = self.iter + 1, self._interrupts.pending()
        saves = signal or done % self._saver.interval == 0 or done == self.phase.stop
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

    def step(self, batch: Batch) -> None:
        """Forward, backward and update, with no wait for the device."""
        phase, optimizer = self.phase, self.runner.optim_wrapper
        torch.manual_seed(phase.seed(self.seed, self.iter - phase.start, get_dist_info()[0]))
        if any(term.needs_teacher for term in self.model.terms(phase.kind).values()):
            began = self.warmup_iters if phase.round else 0
            self.model.uda["teacher"].follow(self.model, self.iter - began)  # type: ignore[operator]
        model, parts = self.runner.model, batch.to(self.device).parts(self.crops_per_pass)
        for part in parts:
            waits = is_model_wrapper(model) and part is not parts[-1]
            with model.no_sync() if waits else nullcontext():
                with self.autocast():
                    outputs: dict[str, Tensor] = model(part, mode="adapt", phase=phase.kind)
                optimizer.backward(sum(v for k, v in outputs.items() if is_loss(k)) / len(parts))
            self._tally.add(outputs)
        optimizer.step()
        optimizer.zero_grad()
