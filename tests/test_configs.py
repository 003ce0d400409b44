"""The shipped configs, on files in the benchmarks' real formats."""

import cv2
import numpy as np
import pytest
import torch
from helpers import CONFIGS, cli, save, summary
from mmengine.config import ConfigDict
from mmseg.registry import DATASETS, MODELS
from PIL import Image

from idpl_mmseg import train
from idpl_mmseg.engine.config import load_config, with_roots

CITYSCAPES = [7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33]
SYNTHIA = [3, 4, 2, 21, 5, 7, 15, 9, 6, 16, 1, 10, 17, 8, 18, 19, 20, 12, 11]
TRUTH = np.tile(np.arange(20).repeat(4), (40, 1))  # 19 is stored as an id to ignore
SMALL = {
    "model.backbone": dict(type="ResNet", depth=18, stem_channels=4, base_channels=4, _delete_=True)
}
RECIPES = sorted(str(path.relative_to(CONFIGS)) for path in CONFIGS.glob("[!_]*/*.py"))


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("downloads"), np.random.default_rng(0)
    ids = np.array([*CITYSCAPES, 34], np.uint8)[TRUTH]
    for n in (1, 2):
        image = rng.integers(0, 256, (40, 80, 3), np.uint8)
        gta = Image.fromarray(ids if n == 1 else ids.repeat(2, 0))  # some have another size
        gta.putpalette(rng.bytes(768))
        save(root / f"gta5/images/{n:05}.png", image)
        save(root / f"gta5/labels/{n:05}.png", gta)
        save(root / f"synthia/RGB/{n:07}.png", image)
        (root / "synthia/GT/LABELS").mkdir(parents=True, exist_ok=True)
        red = np.array([*SYNTHIA, 0], np.uint16)[TRUTH]
        cv2.imwrite(root / f"synthia/GT/LABELS/{n:07}.png", np.dstack([red * 0, red + 999, red]))
        for split in ("train", "val"):
            stem = f"{split}/ulm/ulm_{n:06}_000019"
            save(root / f"cityscapes/leftImg8bit/{stem}_leftImg8bit.png", image)
            save(root / f"cityscapes/gtFine/{stem}_gtFine_labelIds.png", ids)
            save(root / f"cityscapes/gtFine/{stem}_gtFine_color.png", image)
    return root


def roots(downloads, name):
    source = downloads / ("synthia" if "synthia" in name else "gta5")
    return {"source_root": str(source), "target_root": str(downloads / "cityscapes")}


def shrunk(downloads, name):
    options = roots(downloads, name) | {"model.pretrained": None, "default_hooks.report": None}
    for domain in ("source", "target"):
        window = dict(size=(64, 64), scale=(128, 64))
        options[f"train_dataloader.dataset.{domain}.pipeline.2"] = window
    for pipeline in ("test_pipeline", "label_pipeline", "val_dataloader.dataset.pipeline"):
        options[f"{pipeline}.1.scale"] = (128, 64)
    return options | {
        "model.data_preprocessor.size": (64, 64),
        "train_dataloader.batch_size": 2,
        "val_dataloader.num_workers": 0,
        "train_cfg": dict(warmup_iters=2, rounds=1, round_iters=1, precision="float32"),
    }


@pytest.mark.parametrize("name", ["gta2cs", "synthia2cs"])
def test_labels_are_read_as_downloaded(downloads, name):
    config = load_config(CONFIGS / f"idpl/{name}.py", roots(downloads, name))
    for dataset in (config.train_dataloader.dataset.source, config.val_dataloader.dataset):
        dataset.pipeline = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")]
        built = DATASETS.build(with_roots(dataset.to_dict(), config))
        for index in (0, 1):
            assert np.array_equal(built[index]["gt_seg_map"], np.where(TRUTH < 19, TRUTH, 255))


@pytest.mark.parametrize("name", ["gta2cs", "synthia2cs", "gta2cs_r50", "gta2cs_segformer"])
def test_the_benchmark_configs_train_through_a_round(downloads, tmp_path, name):
    options = shrunk(downloads, name) | (SMALL if name == "synthia2cs" else {})  # gta2cs's model
    run = train(CONFIGS / f"idpl/{name}.py", tmp_path, options=options)
    last = summary(run)["stages"][-1]
    scores = np.array([*last["IoU"].values()])
    left_out = (
        {"mIoU": [9, 14, 16], "mIoU13": [9, 14, 16, 3, 4, 5]} if "synthia" in name else {"mIoU": []}
    )
    assert last["name"] == "round1"
    for mean, classes in left_out.items():
        assert last[mean] == pytest.approx(np.delete(scores, classes).mean(), abs=0.02)
    for checkpoint in run.glob("*.pth"):
        checkpoint.unlink()


@pytest.mark.parametrize(
    "recipe", [r for r in RECIPES if r.startswith("baselines/gta2cs") or r == "idpl/gta2cs_plus.py"]
)
def test_every_gta5_recipe_trains(downloads, tmp_path, recipe):
    run = train(CONFIGS / recipe, tmp_path, options=shrunk(downloads, recipe) | SMALL)
    assert summary(run)["stages"][-1]["name"] == "round1"
    assert summary(run)["supervised"] == ("oracle" in recipe)


@pytest.mark.parametrize("recipe", [r for r in RECIPES if "gta2cs" not in r or "dinov2" in r])
def test_every_other_recipe_builds_and_its_rates_name_real_layers(recipe):
    config = load_config(CONFIGS / recipe)
    with torch.device("meta"):
        names = [*dict(MODELS.build(ConfigDict(config.model)).named_parameters())]
    keys = config.optim_wrapper.get("paramwise_cfg", {}).get("custom_keys", {})
    assert [key for key in keys if not any(name.startswith(key) for name in names)] == []


def test_the_configs_can_be_copied_out(tmp_path):
    assert cli("configs", "-o", tmp_path) == 0
    assert load_config(tmp_path / "idpl/gta2cs_r50.py").model.backbone.depth == 50
    (tmp_path / "idpl/demo.py").write_text("edited", "utf-8")
    assert cli("configs", "-o", tmp_path) == 1
