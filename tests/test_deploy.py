"""`export` and `predict`."""

import shutil

import cv2
import numpy as np
import pytest
import torch
from helpers import cli, read, save
from mmseg.apis import MMSegInferencer, inference_model, init_model
from PIL import Image

from idpl_mmseg import InputError, Predictor, export, predict
from idpl_mmseg.datasets.benchmarks import CITYSCAPES_CLASSES
from idpl_mmseg.store import Checkpoints


@pytest.fixture
def image(streets):
    return streets / "dusk_test/images/50.png"


def test_stock_mmseg_predicts_the_same_pixels_from_an_export_and_from_the_run(
    trained, image, tmp_path
):
    config, weights = map(str, export(trained, tmp_path))
    assert "idpl" not in (tmp_path / "config.py").read_text("utf-8").lower()
    assert not any(key.startswith("uda") for key in torch.load(weights)["state_dict"])
    ours = Predictor(trained, precision="float32")(image).classes
    assert len(np.unique(ours)) > 3
    assert np.array_equal(ours, Predictor(tmp_path, precision="float32")(read(image)).classes)
    for files in (
        (config, weights),
        (str(trained / "tiny.py"), str(Checkpoints(trained).latest())),
    ):
        result = inference_model(init_model(*files, device="cpu"), str(image))
        assert np.array_equal(ours, result.pred_sem_seg.data[0])
    assert np.array_equal(
        ours, MMSegInferencer(config, weights, device="cpu")(str(image))["predictions"]
    )


def test_onnx_gives_the_same_classes(trained, image, tmp_path):
    assert cli("export", trained, "-o", tmp_path, "--onnx") == 0
    pixels, network = (
        cv2.resize(read(image), (512, 512)),
        cv2.dnn.readNetFromONNX(tmp_path / "model.onnx"),
    )
    network.setInput(pixels.transpose(2, 0, 1)[None].astype(np.float32))
    ours = Predictor(trained, precision="float32")(pixels).classes
    assert np.mean(network.forward()[0].argmax(0) == ours) > 0.999


def test_an_export_replaces_nothing_else(trained, tmp_path):
    (tmp_path / "config.py").write_text("mine", "utf-8")
    with pytest.raises(InputError, match="would replace"):
        export(trained, tmp_path)


def test_predict_keeps_folders_and_sizes_and_survives_a_bad_file(trained, image, tmp_path, capsys):
    exif, photos, out = Image.Exif(), tmp_path / "photos", tmp_path / "out"
    exif[274] = 6
    save(photos / "a/x.png", read(image))
    save(photos / "b é/x.JPG", np.rot90(read(image)), exif=exif, quality=98, subsampling=0)
    save(photos / "small.bmp", read(image)[:33, :47, 0])
    (photos / "bad.png").write_bytes(b"not an image")
    save(photos / "12 bits.png", read(image)[..., 0] * np.uint16(16))
    assert cli("predict", trained, photos, "-o", out, "--overlays", "--confidence") == 1
    errors = capsys.readouterr().err
    assert "bad.png: unreadable" in errors
    assert "5/5" in errors
    assert "12 bits.png: holds uint16 values up to" in errors
    assert np.mean(read(out / "a/x.png") == read(out / "b é/x.png")) > 0.95
    assert read(out / "small.png").shape == read(out / "confidence/small.png").shape == (33, 47)
    assert read(out / "overlays/a/x.png").shape == (96, 128, 3)


def test_a_batch_gives_each_image_its_own_result_and_a_nan_costs_no_other(trained, image, tmp_path):
    predictor, batches = Predictor(trained, precision="float32"), []
    images = {f"{n}.png": np.roll(read(image), 9 * n, 1) for n in range(7)}
    images["5.png"] = images["5.png"][:64]
    for name, pixels in {**images, "2.png": np.zeros_like(read(image))}.items():
        save(tmp_path / "in" / name, pixels)

    def spoil_blank_images(_, inputs):
        (x,) = inputs
        batches.append(len(x))
        return x.where(x.std((2, 3), keepdim=True) > 1e-3, torch.nan)

    predictor.model.backbone.register_forward_pre_hook(spoil_blank_images)
    outcome = predict(predictor, tmp_path / "in", tmp_path / "out", confidence=True)
    assert batches == [4, 1, 1, 1]
    assert [*outcome.failures] == [tmp_path / "in/2.png"]
    assert "predicts NaN" in outcome.failures[tmp_path / "in/2.png"]
    assert len(outcome.masks) == 6
    for path, mask in outcome.masks.items():
        alone = predictor(images[path.name])
        assert np.mean(read(mask) == alone.classes) > 0.999
        assert np.allclose(read(tmp_path / "out/confidence" / path.name), alone.confidence, atol=1)


def test_predict_never_overwrites_its_images(trained, image, tmp_path):
    copy = shutil.copy(image, tmp_path)
    for given in (copy, tmp_path):
        with pytest.raises(InputError, match="another folder"):
            predict(trained, given, tmp_path)


def test_predict_replaces_its_own_masks_but_no_label(trained, image, tmp_path):
    predictor = Predictor(trained)
    for _ in range(2):
        (mask,) = predict(predictor, image, tmp_path).masks.values()
    save(mask, corrected := read(mask)[::-1])
    with pytest.raises(InputError, match="is no earlier prediction"):
        predict(predictor, image, tmp_path)
    assert np.array_equal(read(mask), corrected)


def test_a_wrong_device_or_scale_of_values_is_refused(trained, image):
    with pytest.raises(InputError, match="no device gpu"):
        Predictor(trained, "gpu")
    with pytest.raises(InputError, match="Give 8-bit data"):
        Predictor(trained)(read(image) / 255)


def test_cityscapes_ids(trained, image, tmp_path):
    predictor = Predictor(trained)
    with pytest.raises(InputError, match="no id for tree"):
        predict(predictor, image, tmp_path, cityscapes_ids=True)
    predictor.classes = CITYSCAPES_CLASSES[:9]
    (mask,) = predict(predictor, image, tmp_path, cityscapes_ids=True).masks.values()
    ids = np.array([7, 8, 11, 12, 13, 17, 19, 20, 21])
    assert np.array_equal(read(mask), ids[predictor(image).classes])


def test_a_large_image_is_never_seen_whole(trained, image, monkeypatch):
    predictor, widths = Predictor(trained), []
    predictor.model.backbone.register_forward_pre_hook(lambda _, x: widths.append(x[0].shape[3]))
    monkeypatch.setattr("idpl_mmseg.models.inference.LARGE_IMAGE", 10**5)
    assert predictor(np.tile(read(image), (1, 20, 1))).classes.shape == (96, 2560)
    assert widths == [1024] * 3


def test_a_checkpoints_config_is_never_run(trained, tmp_path):
    _, weights = export(trained, tmp_path)
    checkpoint = torch.load(weights)
    checkpoint["meta"]["cfg"] += f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    checkpoint["meta"]["cfg"] += "test_pipeline = [dict(type='os.getcwd')]\n"
    torch.save(checkpoint, weights)
    with pytest.raises(InputError, match=r"would call os\.getcwd"):
        Predictor(weights)
    assert not (tmp_path / "ran").exists()
