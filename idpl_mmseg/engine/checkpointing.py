"""When checkpoints are written, what they hold, and what a resumed run must agree on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import mmengine
import numpy as np
import torch
from mmengine.dist import broadcast_object_list, is_main_process
from mmengine.hooks import Hook
from mmseg.registry import HOOKS

from ..errors import InputError, check_count, some
from ..models.weights import load_segmentor
from ..store.checkpoints import Checkpoint, read_checkpoint
from .console import say


@HOOKS.register_module()
class StageCheckpointHook(Hook):
    """Takes the place of `CheckpointHook`. `AdaptationLoop` saves through it.

    Args:
        interval: steps between checkpoints. The end of each phase gets one too.
        max_keep_ckpts: how many `iter_N.pth` to keep. `warmup.pth` always stays.
        max_keep_rounds: how many rounds keep their label PNGs.
    """

    def __init__(self, interval: int = 500, max_keep_ckpts: int = 2, max_keep_rounds: int = 3):
        check_count("checkpoint.interval", interval, 1)
        check_count("checkpoint.max_keep_ckpts", max_keep_ckpts, 1)
        check_count("checkpoint.max_keep_rounds", max_keep_rounds, 1)
        self.interval, self.max_keep_ckpts = interval, max_keep_ckpts
        self.max_keep_rounds = max_keep_rounds

    def save(self, loop: Any) -> None:
        runner, state = loop.runner, loop.model.state_dict()
        is_finite = torch.stack([value.isfinite().all() for value in state.values()]).tolist()
        if broken := [name for name, ok in zip(state, is_finite, strict=True) if not ok]:
            raise InputError(
                f"{some(broken, 3)} became NaN or infinite by iteration {loop.iter}, and were "
                "not saved. Lower the learning rate and pass --resume."
            )
        if not is_main_process():
            return
        checkpoint = {
            "meta": {
                "iter": loop.iter,
                "epoch": 0,
                "seed": loop.seed,
                "cfg": runner.cfg.pretty_text,
                "dataset_meta": loop.data.metainfo,
                "mmengine_version": mmengine.__version__,
            },
            "state_dict": state,
            "uda": {
                "config": runner.cfg.to_dict(),
                "segmentor": loop.model.plain_config,
                "identity": identity(loop),
                "data": loop.data.fingerprint,
                "curves": loop.curves,
                # Counting again would read every source mask before a resumed run could start.
                "source_counts": vars(loop.data).get("source_counts"),
            },
        }
        if loop.iter < loop.phase.stop or runner.param_schedulers:
            # The next phase restarts the optimizer, so a phase's last checkpoint can be small.
            checkpoint["optimizer"] = runner.optim_wrapper.state_dict()
            checkpoint["param_schedulers"] = [s.state_dict() for s in runner.param_schedulers or ()]
        runner.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        loop.work_dir.checkpoints.save(
            checkpoint, ends_warmup=loop.iter == loop.warmup_iters, keep=self.max_keep_ckpts
        )
        for number in range(1, loop.phase.round - self.max_keep_rounds + 1):
            loop.work_dir.round(number).prune()


def identity(loop: Any) -> dict[str, Any]:
    """What the work dir's contents depend on."""
    return {
        "classes": [*loop.data.metainfo["classes"]],
        "target images": loop.data.names,
        "warmup_iters": loop.warmup_iters,
        "round_iters": loop.round_iters,
        "supervised": loop.data.supervised,
    }


def _data_changes(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    """Mending a file or adding a row to the class table must not cost the run."""
    sizes = [*zip(before["sizes"], now["sizes"], strict=False)]
    if len(now["sizes"]) == len(before["sizes"]) and sum(a != b for a, b in sizes) > max(
        1, len(sizes) / 2
    ):
        yield "target images (other files under the same names)"
    if moved := [k for k, c in before["encoding"].items() if now["encoding"].get(k, c) != c]:
        yield f"the source's encoding ({some(moved)})"


def _change(before: Any, now: Any) -> str:
    if not isinstance(before, list):
        return f"was {before}, is {now}"
    parts = {"added": sorted(set(now) - set(before)), "removed": sorted(set(before) - set(now))}
    return (
        "; ".join(f"{verb} {some(names)}" for verb, names in parts.items() if names) or "reordered"
    )


def check_same_run(loop: Any, checkpoint: Checkpoint) -> None:
    folder = loop.work_dir.folder
    if "uda" not in checkpoint:
        raise InputError(
            f"{folder} is not an adaptation run. Start from its weights with load_from."
        )
    before, now = checkpoint["uda"]["identity"], identity(loop)
    changes = [
        f"{key} ({_change(before[key], now[key])})" for key in now if before[key] != now[key]
    ]
    changes += _data_changes(checkpoint["uda"]["data"], loop.data.fingerprint)
    saved = {name: value.shape for name, value in checkpoint["state_dict"].items()}
    own = {name: value.shape for name, value in loop.model.state_dict().items()}
    if differing := sorted({name for name, _ in saved.items() ^ own.items()}):
        changes.append(f"the model ({some(differing, 3)})")
    elif "optimizer" in checkpoint:
        states = checkpoint["optimizer"], loop.runner.optim_wrapper.state_dict()
        then, here = ([len(group["params"]) for group in s["param_groups"]] for s in states)
        changes += ["which layers learn, or at what rates"] * (then != here)
    if checkpoint["meta"]["iter"] > loop.max_iters:
        changes.append("rounds (fewer than are done)")
    if changes:
        raise InputError(
            f"Cannot resume {folder}, because these changed: {', '.join(changes)}. "
            "Undo that, or start anew in another --work-dir."
        )


def restore(loop: Any) -> Checkpoint | None:
    """Load the weights to start or go on from. Returns the checkpoint, if resuming."""
    runner, latest, checkpoint = loop.runner, loop.work_dir.checkpoints.latest(), None
    if latest:
        checkpoint = read_checkpoint(latest)
        check_same_run(loop, checkpoint)
        runner.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        loop.model.load_state_dict(checkpoint.pop("state_dict"))
        loop.iter, loop.seed = checkpoint["meta"]["iter"], checkpoint["meta"]["seed"]
        loop.curves, counts = (checkpoint["uda"][key] for key in ("curves", "source_counts"))
        if counts and len(counts) == len(loop.data.domains.get("source", ())):
            loop.data.source_counts = np.array(counts)
        _restore_schedulers(runner, checkpoint.get("param_schedulers", ()))
        say(f"Resuming from {latest}")
    elif runner._load_from:
        load_segmentor(loop.model, runner._load_from, whole=not loop.warmup_iters)
    seeds = [loop.seed]
    broadcast_object_list(seeds)
    loop.seed = seeds[0]
    return checkpoint


def _restore_schedulers(runner: Any, states: Sequence[dict[str, Any]]) -> None:
    for scheduler, state in zip(runner.param_schedulers or (), states, strict=False):
        scheduler.load_state_dict(state)
        groups = runner.optim_wrapper.param_groups
        for group, value in zip(groups, scheduler.get_last_value(), strict=True):
            group[scheduler.param_name] = value
