import numpy as np
import pytest
import torch
from helpers import EVERY_TERM, ROOT, finish, read, start, summary, weights

from idpl_mmseg import Predictor
from idpl_mmseg.core import DynamicThresholds
from idpl_mmseg.engine import AdaptationRunner
from idpl_mmseg.engine.config import load_config

pytestmark = pytest.mark.gpu


def test_labels_are_those_of_the_cpu():
    logits = torch.randn(6, 11, 90, 120, generator=torch.Generator().manual_seed(0)) * 4
    here, there = DynamicThresholds(11), DynamicThresholds(11)
    differing = here.label(logits) != there.label(logits.cuda()).cpu()
    assert differing.float().mean() < 1e-3
    assert torch.allclose(here.thresholds, there.thresholds, atol=3e-4)


@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_a_run_learns_on_the_gpu_and_predicts_alike_on_the_cpu(tiny, guide, capsys, precision):
    options = {"train_cfg.precision": precision, "train_cfg.warmup_iters": 120}
    options |= {"train_dataloader.num_workers": 2, "custom_hooks.0.guide": guide}
    run = tiny.train(options, report=precision == "auto")
    assert "Training on cuda" in capsys.readouterr().out
    assert summary(run)["stages"][-1]["mIoU"] > 15
    assert all(value.is_cpu for value in weights(run).values())
    image = read(tiny.data / "dusk_test/images/50.png")
    here, there = (Predictor(run, device)(image).classes for device in ("cpu", "cuda"))
    assert np.mean(here == there) > 0.97


def test_a_step_never_waits_for_the_gpu(tiny):
    options = {"model.uda": EVERY_TERM, "model.restyle": 0.5}
    options |= {"train_cfg.precision": "auto", "train_cfg.crops_per_pass": 1}
    config = load_config(tiny.config(options), {"optim_wrapper.clip_grad.max_norm": 1}, tiny.folder)
    runner = AdaptationRunner.from_cfg(config)
    runner.train()
    loop, before = runner.train_loop, runner.model.decode_head.conv_seg.weight.clone()
    batch = loop.batches()[0].to(loop.device)
    runner.model.train()
    torch.cuda.set_sync_debug_mode("error")
    try:
        loop.step(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not before.equal(runner.model.decode_head.conv_seg.weight)


def test_the_launcher_trains_over_nccl(tiny):
    config = tiny.config({"train_cfg.precision": "auto", "train_cfg.crops_per_pass": 1})
    launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=gpu"]
    arguments = [config, "--launcher", "pytorch", "--work-dir", tiny.folder / "run"]
    finish(start(*launcher, ROOT / "tools/train.py", *arguments))
    assert len(summary(tiny.folder / "run")["stages"]) == 3
