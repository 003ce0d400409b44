"""Checks that a run's parts fit together, made before its first step."""

from __future__ import annotations

from typing import Any

from mmengine.hooks import CheckpointHook

from ..datasets.audit import audit
from ..errors import InputError, some
from .checkpointing import StageCheckpointHook
from .labelling import PLDGHook
from .split import SubdomainSplitHook


def _has(loop: Any, kind: type) -> bool:
    return any(isinstance(hook, kind) for hook in loop.runner.hooks)


def check_start(loop: Any) -> None:
    runner, work_dir = loop.runner, loop.work_dir
    if work_dir.is_used and not runner._resume:
        raise InputError(
            f"{work_dir.folder} holds a run already. Pass --resume to go on with it, or another "
            "--work-dir."
        )
    if work_dir.is_used and not work_dir.checkpoints.latest():
        raise InputError(
            f"{work_dir.folder} has results but no last_checkpoint. Restore that file, or start "
            "anew in another --work-dir."
        )
    if not loop.warmup_iters and not runner._load_from:
        raise InputError("train_cfg.warmup_iters is 0. Set load_from to a trained model.")


def check_hooks(loop: Any) -> None:
    if _has(loop, CheckpointHook) or not _has(loop, StageCheckpointHook):
        raise InputError(
            "AdaptationLoop saves its own checkpoints. Set default_hooks.checkpoint to "
            "dict(_delete_=True, type='StageCheckpointHook')."
        )
    if _has(loop, SubdomainSplitHook) and not _has(loop, PLDGHook):
        raise InputError("SubdomainSplitHook uses PLDGHook's pass. Add that to custom_hooks.")
    if _has(loop, PLDGHook) and "target" not in loop.data.domains:
        raise InputError("PLDGHook has nothing to label. Set train_dataloader.dataset.target.")


def check_terms(loop: Any) -> None:
    has_labels = _has(loop, PLDGHook) or loop.data.supervised
    for kind in {phase.kind for phase in loop.phases if phase.stop > phase.start}:
        terms = loop.model.terms(kind)
        if not terms:
            raise InputError(
                f"No loss term applies in the {kind} phase. Add one to model.uda. Without source "
                "data, set load_from and train_cfg.warmup_iters=0."
            )
        for name, term in terms.items():
            lacks = [
                f"train_dataloader.dataset.{domain}"
                for domain in term.domains
                if domain not in loop.data.domains
            ]
            lacks += ["PLDGHook"] * (term.needs_pseudo_labels and not has_labels)
            lacks += ["SubdomainSplitHook"] * (
                term.needs_split and not _has(loop, SubdomainSplitHook)
            )
            if lacks:
                raise InputError(
                    f"model.uda.{name} needs {some(lacks)}. Add that, or set it to None."
                )


def check_classes(loop: Any) -> None:
    classes = [*loop.data.metainfo.get("classes", ())]
    if len(classes) != loop.model.num_classes:
        raise InputError(
            f"The training data names {len(classes)} classes, and decode_head.num_classes is "
            f"{loop.model.num_classes}. Make them agree."
        )
    if loop.runner.val_loop is not None:
        scored = [*loop.runner.val_loop.dataloader.dataset.metainfo.get("classes", ())]
        if scored != classes:
            raise InputError(
                f"The validation classes ({some(scored)}) are not the training classes "
                f"({some(classes)}). Give both datasets the same metainfo."
            )


def check_files(loop: Any) -> None:
    """Decode a sample of each set, so that a wrong encoding shows now and not hours later."""
    sets = {
        name: (d, name == "source" or loop.data.supervised) for name, d in loop.data.domains.items()
    }
    if loop.runner.val_loop is not None:
        sets["validation"] = (loop.runner.val_loop.dataloader.dataset, True)
    if problems := audit(sets, budget=2**24).problems:
        raise InputError("\n".join([*problems[:5], "`idpl-mmseg check` lists every problem."]))


def check(loop: Any) -> None:
    for part in (check_start, check_hooks, check_terms, check_classes, check_files):
        part(loop)
