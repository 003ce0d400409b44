"""`init` and `check`."""

import shutil

import numpy as np
import pytest
import tifffile
import torch
from helpers import MODEL, build, cli, read, same_weights, save, summary, weights
from mmengine.config import ConfigDict
from mmseg.registry import MODELS

from idpl_mmseg import InputError, Predictor, check, evaluate, export, init, train
from idpl_mmseg.engine.config import load_config
from idpl_mmseg.scaffold.backbones import for_backbone
from idpl_mmseg.store.config_text import assignments

SHORT = {"train_cfg.rounds": 1, "train_cfg.round_iters": 1, "train_dataloader.batch_size": 2}
SHORT |= {"default_hooks.report": None, "train_cfg.precision": "float32"}
WARM_UP = {"train_cfg.warmup_iters": 1}


@pytest.fixture
def folders(streets, tmp_path):
    data = shutil.copytree(streets, tmp_path / "my dàta")
    (tmp_path / "small.py").write_text(assignments({"model": MODEL}), "utf-8")
    return dict(
        source_images=data / "day/images",
        source_labels=data / "day/labels",
        target_images=data / "dusk/images",
        val_images=data / "dusk_test/images",
        val_labels=data / "dusk_test/labels",
        model=tmp_path / "small.py",
    )


def rewrite(folder, change, suffix=".png"):
    for path in [*folder.iterdir()]:
        pixels = change(read(path))
        path.unlink()
        (tifffile.imwrite if suffix == ".tif" else save)(path.with_suffix(suffix), pixels)


@pytest.mark.parametrize("recipe", ["idpl", "plus", "source-only"])
def test_a_written_config_stands_alone_and_trains_when_moved(folders, tmp_path, recipe):
    init(tmp_path / "a/my.py", recipe=recipe, **folders)
    config = (tmp_path / "a").rename(tmp_path / "b") / "my.py"
    assert "_base_" not in config.read_text("utf-8")
    assert len(config.read_text("utf-8").splitlines()) < 150
    run = train(config, tmp_path / "run", options=SHORT | WARM_UP)
    assert len(summary(run)["classes"]) == 9
    assert evaluate(config, run / "iter_2.pth", tmp_path / "test", tta=True)["mIoU"] > 0


@pytest.mark.parametrize(
    ("options", "is_guided"),
    [
        ({}, True),
        ({"recipe": "plus"}, False),
        ({"scale": 0.3}, False),
        ({"pretrained": "none"}, False),
        ({"pretrained": "none", "recipe": "guided"}, True),
        ({"backbone": "timm:test_vit"}, False),
    ],
)
def test_the_guide_is_a_default_only_beside_other_downloads(folders, tmp_path, options, is_guided):
    draft = init(tmp_path / "my.py", **folders | {"model": None}, **options)
    config = load_config(tmp_path / "my.py")
    assert draft.schedule == {key: config.train_cfg[key] for key in draft.schedule}
    assert ("guide" in config.custom_hooks[0]) == is_guided
    schedule = config.train_cfg.rounds, config.train_cfg.round_iters
    assert schedule == ((1, 150) if is_guided else (3, 50))


def test_two_classes_get_no_guide(folders, tmp_path):
    for name in ("source_labels", "val_labels"):
        rewrite(folders[name], lambda mask: np.indices(mask.shape)[0] < 40)
    assert init(tmp_path / "my.py", **folders | {"model": None}).recipe == "plus"


def test_a_table_names_the_classes_and_validation_masks_may_differ(folders, tmp_path):
    names = ["{{ _base_.x }}", "__import__('os')", "=1+1", "${source_images}", *"abcde"]
    (tmp_path / "ids.csv").write_text(
        "name;value\n" + "".join(f"{name};{i}\n" for i, name in enumerate(names)), "utf-8"
    )
    (tmp_path / "rgb.csv").write_text(
        "name,r,g,b\n" + "".join(f"{names[i].upper()},{i},9,200\n" for i in range(8, -1, -1)),
        "utf-8",
    )
    init(tmp_path / "ids.py", classes=tmp_path / "ids.csv", **folders)
    by_id = check(tmp_path / "ids.py")
    rewrite(folders["val_labels"], lambda m: np.dstack([m, m * 0 + 9, m * 0 + 200]))
    init(
        tmp_path / "rgb.py",
        classes=tmp_path / "ids.csv",
        val_classes=tmp_path / "rgb.csv",
        **folders,
    )
    by_colour = check(tmp_path / "rgb.py")
    assert [*by_colour.classes] == names
    assert np.array_equal(by_id.pixels["validation"], by_colour.pixels["validation"])
    assert by_colour.problems == []


def test_five_band_twelve_bit_images(folders, tmp_path):
    for name in ("source_images", "target_images", "val_images"):
        rewrite(folders[name], lambda i: i[..., [0, 1, 2, 0, 1]] * np.uint16(16), ".tif")
    init(tmp_path / "my.py", **folders)
    run = train(tmp_path / "my.py", tmp_path / "run", options=SHORT | WARM_UP)
    assert weights(run)["backbone.conv1.weight"].shape[1] == 5
    assert Predictor(run).image_format.white == 4095
    assert Predictor(run)(folders["val_images"] / "50.tif").classes.shape == (96, 128)


@pytest.mark.parametrize(("width", "scaled"), [(2, 1280), (80, 320)])
def test_the_scale_spares_thin_structures(tmp_path, width, scaled):
    stripes = np.tile(np.arange(1280) % 160 < width, (720, 1))
    save(tmp_path / "masks/a.png", stripes)
    images = save(tmp_path / "images/a.png", stripes * np.uint8(200)).parent
    draft = init(
        tmp_path / "my.py",
        source_images=images,
        source_labels=tmp_path / "masks",
        target_images=images,
    )
    assert draft.geometry.scale[0] == scaled


@pytest.mark.parametrize(
    "backbone", ["resnet50", "mit-b1", "dinov2-small", "timm:mobilenetv3_small_100"]
)
def test_a_backbone_of_each_family_trains(folders, tmp_path, backbone):
    init(
        tmp_path / "my.py",
        **folders | {"model": None},
        backbone=backbone,
        pretrained="none",
        recipe="idpl",
        scale=0.5,
    )
    run = train(tmp_path / "my.py", tmp_path / "run", options=SHORT | WARM_UP)
    before = torch.load(run / "warmup.pth")["state_dict"]
    moved = [key for key, value in weights(run).items() if not value.equal(before[key])]
    assert {"backbone", "decode_head", "uda"} <= {key.partition(".")[0] for key in moved}


@pytest.mark.parametrize("backbone", ["resnet101", "dinov2-base", "dinov2-large"])
def test_large_backbones_build_and_learn_slowly(backbone):
    design = for_backbone(backbone)
    design.model["decode_head"]["num_classes"] = 3
    with torch.device("meta"):
        model = MODELS.build(ConfigDict(design.model))
    keys = design.optim_wrapper["paramwise_cfg"]["custom_keys"]
    assert all(any(key in name for name, _ in model.named_parameters()) for key in keys)
    assert (
        max(key["lr_mult"] for key in keys.values()) * design.optim_wrapper["optimizer"]["lr"]
        < 1e-4
    )


@pytest.mark.parametrize("with_source", [True, False])
def test_a_trained_model_skips_the_warm_up(folders, trained, tmp_path, with_source):
    _, checkpoint = export(trained, tmp_path / "plain")
    folders |= {"model": None} | (
        {} if with_source else dict(source_images=None, source_labels=None)
    )
    init(tmp_path / "my.py", checkpoint=checkpoint, **folders)
    stages = summary(train(tmp_path / "my.py", tmp_path / "run", options=SHORT))["stages"]
    assert [stage["iteration"] for stage in stages] == [0, 1]
    written = load_config(tmp_path / "my.py")
    assert written.train_cfg.rounds == (3 if with_source else 1)
    assert written.model.get("teacher_decay") == (None if with_source else 1)
    if not with_source:
        folders["target_labels"] = folders["target_images"].with_name("labels")
        init(tmp_path / "my.py", checkpoint=checkpoint, **folders)
        assert load_config(tmp_path / "my.py").train_cfg.rounds == 3
    assert stages[0]["IoU"] == pytest.approx(summary(trained)["stages"][-1]["IoU"], abs=0.1)


def test_a_few_target_labels_are_trained_on_and_declared(folders, streets, tmp_path):
    runs = []
    for name, labels in (
        ("true", read(streets / "dusk/labels/0.png")),
        ("false", np.ones((96, 128), np.uint8)),
    ):
        for stem in "0123":
            save(tmp_path / name / f"{stem}.png", labels)
        init(tmp_path / "my.py", target_labels=tmp_path / name, **folders)
        options = SHORT | WARM_UP | {"train_cfg.round_iters": 4}
        runs.append(train(tmp_path / "my.py", tmp_path / f"{name} run", options=options))
    assert "SUPERVISED" in (tmp_path / "my.py").read_text("utf-8")
    assert summary(runs[0])["supervised"]
    assert not same_weights(*runs)


def test_an_edited_config_is_not_overwritten(folders, tmp_path):
    init(tmp_path / "my.py", **folders)
    with (tmp_path / "my.py").open("a", encoding="utf-8") as file:
        file.write("randomness = dict(seed=5)\n")
    with pytest.raises(InputError, match="may hold your edits"):
        init(tmp_path / "my.py", **folders)
    assert load_config(tmp_path / "my.py").randomness.seed == 5


def test_check_lists_every_problem_at_once(folders, tmp_path, capsys):
    init(tmp_path / "my.py", **folders)
    assert cli("check", tmp_path / "my.py") == 0
    images, labels = folders["source_images"], folders["source_labels"]
    rewrite(labels, lambda mask: np.where(mask == 8, 0, mask))
    (images / "0.png").write_bytes(b"")
    (labels / "1.png").unlink()
    save(labels / "2.png", np.zeros((5, 5), np.uint8))
    save(labels / "3.png", np.full((96, 128), 77, np.uint8))
    shutil.copy(images / "4.png", folders["val_images"] / "50.png")
    capsys.readouterr()
    assert cli("check", tmp_path / "my.py") == 1
    output = capsys.readouterr().out
    for problem in (
        *("0.png: unreadable", "1.png: has no mask", "2.png: is 5×5", "3.png: holds 77"),
        *("50.png: is also in the source", "class 8: has no source pixel", "Problems: 6", "0.00%"),
    ):
        assert problem in output


def test_validating_on_labels_that_are_trained_on_is_a_problem(folders, tmp_path):
    dusk = folders["target_images"].parent
    folders |= dict(val_images=dusk / "images", val_labels=dusk / "labels")
    init(tmp_path / "my.py", **folders)
    assert check(tmp_path / "my.py").problems == []
    init(tmp_path / "my.py", target_labels=dusk / "labels", **folders)
    assert len(check(tmp_path / "my.py").problems) == 7
    with pytest.raises(InputError, match="also holds the masks"):
        init(tmp_path / "my.py", **folders | dict(target_images=dusk))


def test_a_trained_model_keeps_the_meaning_of_its_classes(folders, tmp_path):
    def table(names):
        rows = "".join(f"{name},{8 - place}\n" for place, name in enumerate(names))
        (tmp_path / "table.csv").write_text(f"name,value\n{rows}", "utf-8")
        return tmp_path / "table.csv"

    first = init(tmp_path / "my.py", classes=table("abcdefghi"), **folders)
    run = train(tmp_path / "my.py", tmp_path / "run", options=SHORT | WARM_UP)
    for checkpoint in (run, export(run, tmp_path / "plain")[1]):
        assert init(tmp_path / "my.py", checkpoint=checkpoint, **folders).tables == first.tables
    with pytest.raises(InputError, match="Use those names"):
        init(tmp_path / "my.py", checkpoint=run, classes=table("xhgfedcba"), **folders)


def test_a_plain_checkpoint_brings_its_way_of_reading_files(folders, tmp_path):
    for name in ("source_images", "target_images", "val_images"):
        rewrite(folders[name], lambda image: image[..., 0] * np.uint16(16))
    model = build(
        backbone=MODEL["backbone"] | dict(in_channels=1),
        data_preprocessor=dict(mean=[999], std=[500]),
    )
    pipeline = [
        dict(type="LoadImageFromFile", color_type="unchanged"),
        dict(type="Resize", scale=(64, 48)),
    ]
    folders["model"].write_text(
        assignments(dict(model=model.plain_config, test_pipeline=pipeline)), "utf-8"
    )
    meta = {"dataset_meta": {"reduce_zero_label": True}}
    torch.save({"state_dict": model.state_dict(), "meta": meta}, tmp_path / "plain.pth")
    draft = init(tmp_path / "my.py", checkpoint=tmp_path / "plain.pth", **folders)
    assert draft.sets["target"].images.image_format == {"bands": 1, "white": 4095}
    run = train(tmp_path / "my.py", tmp_path / "run", options=SHORT)
    image = next(folders["target_images"].iterdir())
    predictor = Predictor(run, "cpu", "float32")
    pixels = torch.from_numpy(predictor.image_format.read(image)[0]).permute(2, 0, 1)
    inputs = predictor.model.normalise(pixels[None])[0, 0]
    assert np.allclose(inputs, (read(image).astype(float) - 999) / 500, atol=1e-4)
    assert draft.geometry.scale == (64, 48)
    assert [draft.tables["source"].ids[value] for value in (0, 1, 2)] == [255, 0, 1]


def test_tiles_keep_their_pixel_size(folders, tmp_path):
    for name in folders.keys() - {"model"}:
        rewrite(folders[name], lambda pixels: pixels[:, :96])
    assert init(tmp_path / "my.py", **folders).geometry.scale == 1


def test_class_weights_for_other_classes_are_dropped(folders, tmp_path):
    loss = dict(type="CrossEntropyLoss", class_weight=[1, 2, 3])
    head = MODEL["decode_head"] | dict(loss_decode=loss)
    with pytest.raises(InputError, match="class_weight has 3 entries"):
        build(decode_head=head)
    folders["model"].write_text(
        assignments(dict(model=MODEL | dict(decode_head=head | dict(num_classes=3)))), "utf-8"
    )
    init(tmp_path / "my.py", **folders)
    assert "class_weight=" not in (tmp_path / "my.py").read_text("utf-8")
