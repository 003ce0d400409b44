"""Whole runs: what they train on, what they leave, and what they refuse."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import Tiny, read, same_weights, save, summary, weights
from mmengine.hooks import Hook
from mmseg.registry import HOOKS, MODELS

from idpl_mmseg import InputError
from idpl_mmseg.models import Term
from idpl_mmseg.store import WorkDir
from idpl_mmseg.store.files import read_csv

TARGET = "train_dataloader.dataset.target"
SEEN = []


@HOOKS.register_module()
class RecordingHook(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch):
        SEEN.append((runner.train_loop.phase.round, data_batch))


@MODELS.register_module()
class ExplodingLoss(Term):
    def forward(self, step):
        return step.target.logits.mean() * torch.nan


@pytest.fixture
def own(streets, tmp_path):
    """A run on a copy of the data, which a test may change."""
    return Tiny(shutil.copytree(streets, tmp_path / "data"), tmp_path)


def test_a_run_learns_and_leaves_the_documented_files(trained):
    scores = summary(trained)
    assert scores["format"] == 1
    stages = [(stage["name"], stage["iteration"]) for stage in scores["stages"]]
    assert stages == [("warmup", 120), ("round1", 130), ("round2", 140)]
    assert [*scores["stages"][0]["IoU"]] == scores["classes"]
    assert scores["stages"][-1]["mIoU"] > 15
    store = trained / "rounds/2"
    assert np.shape(read_csv(store / "thresholds.csv")) == (7, 10)
    assert (
        sorted(row[2] for row in read_csv(store / "subdomains.csv")) == ["easy"] * 5 + ["hard"] * 2
    )
    assert {255} < {*np.unique(read(store / "labels/0.png"))} <= {*range(9), 255}
    health = json.loads((trained / "health.json").read_text("utf-8"))["stages"][-1]
    assert sum(health["frequency"]) == pytest.approx(1)
    assert 0.5 < health["labels"]["agreement"] <= 1
    assert 0 < max(health["labels"]["kept"]) <= 1
    assert (trained / "warmup.pth").exists()


def test_each_round_trains_on_its_own_labels_and_split_with_workers(tiny):
    SEEN.clear()
    hooks = [
        dict(type="PLDGHook", rule=dict(ceiling=0.2)),
        dict(type="SubdomainSplitHook", score=dict(type="RandomScore")),
        dict(type="RecordingHook"),
    ]
    options = {f"{TARGET}.pipeline.2": dict(size=(96, 128), zoom=(1, 1)), "custom_hooks": hooks}
    work_dir = WorkDir(tiny.train(options | {"train_dataloader.num_workers": 2}))
    images = {path.stem: read(path)[..., ::-1] for path in (tiny.data / "dusk/images").iterdir()}
    flips = set()
    for number, batch in (entry for entry in SEEN if entry[0]):
        store, crops = work_dir.round(number), batch.crops["target"]
        for image, labels, is_easy in zip(crops.images, crops.labels, (True, False), strict=True):
            (name, flip), *_ = (
                (name, flip)
                for name, pixels in images.items()
                for flip in (1, -1)
                if np.array_equal(pixels[:, ::flip], image.permute(1, 2, 0))
            )
            assert np.array_equal(labels, store.read_labels(name)[:, ::flip])
            assert store.read_subdomains()[name][1] == is_easy
            flips.add(flip)
    first, second = map(work_dir.round, (1, 2))
    assert flips == {1, -1}
    assert not np.array_equal(first.read_labels("0"), second.read_labels("0"))
    assert first.read_subdomains() != second.read_subdomains()


def test_workers_change_no_weight(tiny):
    assert same_weights(tiny.train(), tiny.train({"train_dataloader.num_workers": 2}, "workers"))


def test_target_labels_never_reach_the_weights(own):
    pipeline = [
        dict(type="LoadImageFromFile"),
        dict(type="LoadAnnotations"),
        dict(type="RandomCrop", crop_size=(64, 64), cat_max_ratio=0.4),  # reads any mask it gets
        dict(type="PackSegInputs"),
    ]
    options = {f"{TARGET}.pipeline": pipeline}
    labelled = options | {f"{TARGET}.data_prefix.seg_map_path": "dusk/labels"}
    absent, present = own.train(options, "absent"), own.train(labelled, "present")
    for path in own.data.glob("dusk*/labels/*.png"):
        save(path, np.random.default_rng(0).permuted(read(path)))
    scrambled = own.train(labelled, "scrambled")
    supervised = own.train(labelled | {"train_dataloader.dataset.supervised": True}, "supervised")
    assert same_weights(absent, present)
    assert same_weights(absent, scrambled)
    assert not same_weights(absent, supervised)
    assert [summary(run)["supervised"] for run in (present, supervised)] == [False, True]


@pytest.mark.parametrize(("count", "sides"), [(1, ["easy"]), (2, ["easy", "hard"])])
def test_one_or_two_target_images(tiny, count, sides):
    run = tiny.train({f"{TARGET}.indices": count})
    assert sorted(row[2] for row in read_csv(run / "rounds/2/subdomains.csv")) == sides


def test_150_classes(tiny):
    metainfo = dict(_delete_=True, classes=[f"class {c}" for c in range(150)])
    datasets = ("train_dataloader.dataset.source", TARGET, "val_dataloader.dataset")
    options = {f"{dataset}.metainfo": metainfo for dataset in datasets}
    run = tiny.train(options | {"model.decode_head.num_classes": 150}, report=True)
    assert len(summary(run)["stages"][-1]["IoU"]) == 150


def test_small_images_and_shared_stems(own):
    for folder, height in (("a", 20), ("b", 33)):
        save(own.data / f"dusk/images/{folder}/0.png", np.full((height, 41, 3), 90, np.uint8))
    labels = own.train(report=True) / "rounds/1/labels"
    shapes = [read(labels / f"{name}.png").shape for name in ("0", "a/0", "b/0")]
    assert shapes == [(96, 128), (20, 41), (33, 41)]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_file_that_turns_corrupt_is_named(own, monkeypatch, workers):
    def corrupt(*_):
        (own.data / "dusk/images/3.png").write_bytes(b"\x89PNG\r\n\x1a\n")

    monkeypatch.setattr(RecordingHook, "before_train_epoch", corrupt)
    monkeypatch.setattr("idpl_mmseg.datasets.folder._CACHE_BYTES", 0)  # as for a large set
    hooks = [dict(type=name) for name in ("PLDGHook", "SubdomainSplitHook", "RecordingHook")]
    with pytest.raises(InputError, match=r"dusk/images/3\.png: unreadable"):
        own.train({"custom_hooks": hooks, "train_dataloader.num_workers": workers})
    assert (own.folder / "run/warmup.pth").exists()


def test_a_nan_names_its_term_and_reaches_no_checkpoint(tiny):
    options = {"model.uda.bomb": dict(type="ExplodingLoss"), "default_hooks.checkpoint.interval": 1}
    with pytest.raises(InputError, match=r"bomb\.loss became NaN"):
        tiny.train(options)
    assert all(value.isfinite().all() for value in weights(tiny.folder / "run").values())


def test_a_collapse_is_announced(tiny, trained, capfd):
    options = {"load_from": str(trained / "warmup.pth"), "train_cfg.warmup_iters": 0}
    run = tiny.train(options | {"optim_wrapper.optimizer.lr": 1}, report=True)
    assert "Collapse: the model has all but stopped" in capfd.readouterr().out
    assert "Collapse:" in (run / "report.html").read_text("utf-8")
    assert summary(run)["stages"][0]["mIoU"] == summary(trained)["stages"][0]["mIoU"]


def test_old_rounds_and_checkpoints_are_pruned(tiny):
    run = tiny.train({"train_cfg.rounds": 5, "train_cfg.round_iters": 1})
    assert sorted(path.name for path in run.glob("*.pth")) == [
        "iter_8.pth",
        "iter_9.pth",
        "warmup.pth",
    ]
    assert sorted(path.parent.name for path in run.glob("rounds/*/labels")) == ["3", "4", "5"]
    assert len([*run.glob("rounds/*/thresholds.csv")]) == 5


def test_target_statistics_replace_the_sources(tiny):
    options = {
        "model.backbone.norm_cfg": dict(_delete_=True, type="BN"),
        "model.backbone.norm_eval": True,
    }
    hooks = [dict(type=name) for name in ("PLDGHook", "SubdomainSplitHook", "TargetStatisticsHook")]
    plain, adapted = tiny.train(options), tiny.train(options | {"custom_hooks": hooks}, "adapted")
    assert not weights(plain)["backbone.bn1.running_mean"].any()
    assert weights(adapted)["backbone.bn1.running_mean"].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_cfg.round_iter": 5}, "round_iter"),
        ({"train_cfg.rounds": -1}, "rounds"),
        ({"train_cfg.precision": "half"}, "precision"),
        ({"train_cfg.warmup_iters": 0}, "load_from"),
        ({"model.jiter": 0.1}, "jiter"),
        ({"model.uda.pseudo.wieght": 1}, "wieght"),
        ({"model.uda.subdomain.discriminator.feature_index": 9}, "feature_index"),
        ({"model.decode_head.num_classes": 5}, "names 9 classes"),
        ({"custom_hooks.0.rule.alfa": 0.1}, "alfa"),
        ({"custom_hooks.0.rule.alpha": [0.1, 7]}, "alpha"),
        ({"custom_hooks.0.exposures": 2}, "Give a list"),
        ({"custom_hooks.1.type": "SubdomainSplit"}, "SubdomainSplit"),
        ({"custom_hooks": []}, "needs PLDGHook"),
        ({"custom_hook": []}, "custom_hooks"),
        ({"train_dataloader.batchsize": 2}, "batchsize"),
        ({f"{TARGET}.data_prefix.img_path": "night"}, "night: no such folder"),
        ({"val_dataloader.dataset.encoding": [(0, 0)]}, "class table lacks"),
    ],
)
def test_a_bad_setting_is_named_before_the_first_step(tiny, options, message):
    with pytest.raises(InputError, match=message):
        tiny.train(options)
    assert not WorkDir(tiny.folder / "run").is_used


def test_a_dark_target_is_labelled_as_if_it_were_bright(trained, streets, tmp_path):
    def labels(name, gain, exposures):
        data = shutil.copytree(streets, tmp_path / name)
        for path in (data / "dusk/images").iterdir():
            save(path, read(data / "day/images" / path.name) // 8 * gain)
        options = {"train_cfg.warmup_iters": 0, "train_cfg.rounds": 1}
        options |= {"custom_hooks.0.exposures": exposures}
        options["load_from"] = str(trained / "warmup.pth")
        store = WorkDir(Tiny(data, data).train(options)).round(1)
        return store.read_meta().get("exposure"), store.read_labels("0")

    chosen, dark = labels("dark", 1, (0.5, 8))
    assert chosen == 8
    assert np.array_equal(dark, labels("bright", 8, ())[1])
