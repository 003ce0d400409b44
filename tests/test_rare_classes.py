import numpy as np
import pytest
from helpers import save

from idpl_mmseg.datasets import FolderDataset
from idpl_mmseg.datasets.rare_classes import RareClasses


def share_of_crops_with_the_spot(folder, spotted):
    """Of 40 images, the first `spotted` hold a spot of a rare class that few crops would meet."""
    masks = np.zeros((40, 32, 32), np.uint8)
    masks[:spotted, 8:12, 8:12] = 1
    for number, mask in enumerate(masks):
        save(folder / f"images/{number:02}.png", mask)
        save(folder / f"labels/{number:02}.png", mask)
    steps = ["LoadImageFromFile", "LoadAnnotations", "RandomWindow", "PackSegInputs"]
    dataset = FolderDataset(
        data_root=str(folder),
        data_prefix=dict(img_path="images", seg_map_path="labels"),
        metainfo=dict(classes=("ground", "spot"), palette=[[0] * 3] * 2),
        pipeline=[dict(type=s, size=(16, 16)) if "Window" in s else dict(type=s) for s in steps],
    )
    sampler = RareClasses(np.array([np.bincount(m.ravel(), minlength=2) for m in masks]), 0.03)
    np.random.seed(0)
    crops = [sampler.draw(dataset, ordinary=39)["data_samples"].gt_sem_seg.data for _ in range(300)]
    return np.mean([bool(crop.any()) for crop in crops])


def test_crops_hold_the_rare_class(tmp_path):
    assert share_of_crops_with_the_spot(tmp_path, 40) > 0.95


def test_images_without_a_rare_class_are_still_drawn(tmp_path):
    assert share_of_crops_with_the_spot(tmp_path, 12) == pytest.approx(0.65, abs=0.07)


def test_one_stray_spot_does_not_take_over_the_batches(tmp_path):
    assert share_of_crops_with_the_spot(tmp_path, 1) == pytest.approx(4 / 40, abs=0.04)
