import numpy as np
import pytest
import torch
from helpers import EVERY_TERM, ROOT, finish, read, start, summary, weights

from idpl_mmseg import Predictor
from idpl_mmseg.core import DynamicThresholds
from idpl_mmseg.datasets import Batch, Crops
from idpl_mmseg.engine import AdaptationRunner
from idpl_mmseg.engine.config import load_config
from idpl_mmseg.engine.replay import Replay

pytestmark = pytest.mark.gpu


def test_labels_are_those_of_the_cpu():
    logits = torch.randn(6, 11, 90, 120, generator=torch.Generator().manual_seed(0)) * 4
    here, there = DynamicThresholds(11), DynamicThresholds(11)
    differing = here.label(logits) != there.label(logits.cuda()).cpu()
    assert differing.float().mean() < 1e-3
    assert torch.allclose(here.thresholds, there.thresholds, atol=3e-4)


@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_a_run_learns_on_the_gpu_and_predicts_alike_on_the_cpu(tiny, capsys, precision):
    options = {"train_cfg.precision": precision, "train_cfg.warmup_iters": 120}
    run = tiny.train(options | {"train_dataloader.num_workers": 2}, report=precision == "auto")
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


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_replayed_step_gives_the_gradients_of_a_plain_one(tiny, precision):
    options = {"model.uda": EVERY_TERM, "model.restyle": 0.5, "train_cfg.crops_per_pass": 1}
    config = tiny.config(options | {"train_cfg.precision": precision})
    runner = AdaptationRunner.from_cfg(load_config(config, {}, tiny.folder))
    runner.train()
    loop = runner.train_loop
    loop.enter_train()

    def gradients(passes, step):
        torch.manual_seed(step)
        runner.optim_wrapper.zero_grad()
        outputs = passes(loop.batches()[step].to(loop.device))
        found = [p.grad.flatten() for p in loop.model.parameters() if p.grad is not None]
        return torch.cat(found).nan_to_num(0, 0, 0), outputs[0]["source.loss"].item()

    for step in range(6):
        (ours, loss), (plain, plain_loss) = (
            gradients(f, step) for f in (loop.replay, loop._passes)
        )
        assert (ours - plain).norm() < 0.02 * plain.norm()
        assert loss == pytest.approx(plain_loss, 1e-2)
        with torch.no_grad():
            loop.model.decode_head.conv_seg.weight.mul_(1.2)
    assert loop.replay.is_on


@pytest.mark.parametrize("habit", ["waits", "draws", "replaces", "reshapes"])
def test_what_a_graph_would_get_wrong_is_not_recorded(habit):
    model, calls = torch.nn.BatchNorm1d(2).cuda(), []

    def passes(batch):
        calls.append(batch)
        total = batch.crops["source"].images.sum()
        if habit == "waits":
            total.item()
        elif habit == "draws":
            torch.rand(())
        elif habit == "replaces":
            model.running_mean = model.running_mean + total
        return [{"total": total}]

    replay = Replay(passes, model, is_on=True)
    for step in range(6):
        images = torch.full((2 + (habit == "reshapes" and step > 2),), step, device="cuda")
        outputs = replay(Batch({"source": Crops(images, images, images)}))
        assert outputs[0]["total"] == len(images) * step
    assert len(calls) == 6
