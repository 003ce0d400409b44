"""What happens between the steps: a round's labelling, and a stage's scores and health."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from mmengine.dist import barrier, is_main_process

from ..errors import some
from ..evaluation.health import collapsed
from ..evaluation.metric import as_stage
from .console import say
from .round import Round
from .target_pass import TargetPass

if TYPE_CHECKING:
    from .loop import AdaptationLoop


def open_round(loop: AdaptationLoop) -> None:
    """Run the hooks that start a round, unless the store has their results."""
    number, runner = loop.phase.round, loop.runner
    if loop.iter == loop.phase.start:
        runner.call_hook("prepare_round")
    store = loop.work_dir.round(number)
    is_complete = store.is_complete
    barrier()  # all ranks have looked, before any can finish the store
    if is_complete or not any(hasattr(hook, "before_round") for hook in runner.hooks):
        return
    loop.enter_eval()
    torch.manual_seed(loop.phase.seed(loop.seed, "labelling"))
    current = Round(number, store, loop.work_dir.round(number - 1))
    runner.call_hook("before_round", round=current)
    if is_main_process():
        store.finish({"iteration": loop.iter, **current.meta})
    barrier()


def close_stage(loop: AdaptationLoop) -> None:
    """Score the stage that has just ended, unless that was done before an interruption."""
    name, runner = loop.phase.stage, loop.runner
    is_scored = any(stage["name"] == name for stage in loop.work_dir.read_summary()["stages"])
    barrier()
    loop.enter_eval()
    if not is_scored:
        scores = as_stage(runner.val_loop.run() if runner.val_loop else {})
        if scores["mIoU"] is not None:
            say(f"{name}: mIoU {scores['mIoU']:.1f}")
        stage, frequency = {"name": name, "iteration": loop.iter}, _predicted_frequency(loop)
        if is_main_process():
            _record_health(loop, stage | {"frequency": frequency})
            classes = loop.data.metainfo["classes"]
            loop.work_dir.record_scores(stage | scores, classes, loop.data.supervised)
    runner.call_hook("after_stage", name=name)
    barrier()


def _predicted_frequency(loop: AdaptationLoop) -> list[float] | None:
    """Each class's share of the prediction, on the same few target images at every stage."""
    pipeline = loop.runner.cfg.get("test_pipeline")
    if not pipeline or not loop.data.names:
        return None
    classes = TargetPass(loop, pipeline).sample_logits().argmax(1)
    return (classes.bincount(minlength=loop.model.num_classes) / len(classes)).tolist()


def _record_health(loop: AdaptationLoop, stage: dict[str, Any]) -> None:
    store, metainfo = loop.work_dir.round(loop.phase.round), loop.data.metainfo
    began = loop.phase.start if loop.phase.round else 0
    stage["labels"] = store.read_meta() if store.is_complete else None
    stage["curves"] = [point for point in loop.curves if point["iteration"] > began]
    loop.work_dir.record_health(stage, metainfo)
    if labels := stage["labels"]:
        kept = zip(metainfo["classes"], labels.get("kept", ()), strict=False)
        loop.runner.logger.info("Kept: " + ", ".join(f"{c} {share:.0%}" for c, share in kept))
        if (agreement := labels.get("agreement")) is not None:
            loop.runner.logger.info(f"Agreement with the round before: {agreement:.0%}")
    if gone := collapsed(loop.work_dir.read_health()):
        loop.runner.logger.warning(
            f"Collapse: the model has all but stopped predicting {some(gone)}. The model from "
            "before adaptation is kept as warmup.pth."
        )
