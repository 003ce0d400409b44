"""Prototypes in a frozen network's features, and labelling with their evidence."""

import numpy as np
import pytest
import torch
from helpers import read
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from idpl_mmseg import InputError, PLDGHook, write_report
from idpl_mmseg.core.prototypes import Patches, Prototypes
from idpl_mmseg.engine.guide import _tiles
from idpl_mmseg.store import WorkDir


def crops_of(means, classes):
    """Each row of `classes` is a crop. Features are the class's mean and unit noise."""
    return [
        Patches(means[row] + torch.randn(len(row), means.shape[1]), F.one_hot(row, 3).float())
        for row in classes
    ]


def test_evidence_is_the_log_likelihood_ratio_whatever_the_classes_shares():
    torch.manual_seed(0)
    means, points = torch.randn(3, 4) + 7, torch.randn(50, 4) + 7
    classes = torch.tensor([0.8, 0.15, 0.05]).multinomial(40_000, True).view(40, -1)
    evidence = Prototypes.fit(crops_of(means, classes)).evidence(points.T[:, None])[:, 0]
    true = -torch.cdist(means, points).square() / 2
    assert torch.allclose(evidence.softmax(0), true.softmax(0), atol=0.06)


def test_features_that_tell_nothing_give_no_evidence():
    torch.manual_seed(0)
    crops = crops_of(torch.zeros(3, 100), torch.randint(3, (20, 30)))
    assert Prototypes.fit(crops).evidence(torch.randn(100, 9, 9)).std() < 0.15


@pytest.mark.parametrize("unseen", [[2], [0, 1, 2]])
def test_a_class_that_few_images_hold_gets_no_opinion(unseen):
    torch.manual_seed(0)
    classes = torch.randint(2, (20, 30))
    classes[:4] = 2
    crops = crops_of(torch.eye(3) * 9, classes)[: 20 if len(unseen) == 1 else 4]
    evidence = Prototypes.fit(crops).evidence(torch.randn(3, 5, 5))
    assert [c for c in range(3) if not evidence[c].any()] == unseen


@given(st.integers(1, 20_000), st.floats(2, 32))
def test_tiles_cover_an_image_once_with_patches_of_one_size(length, stride):
    spans, patches = zip(*_tiles(length, stride), strict=True)
    assert [pixel for span in spans for pixel in range(span.start, span.stop)] == [*range(length)]
    assert max(patches) <= 37
    widths = [span.stop - span.start for span in spans]
    assert np.allclose(widths, np.multiply(patches, length / sum(patches)), atol=1)


@pytest.mark.parametrize(
    "test_cfg", [dict(mode="whole"), dict(mode="slide", crop_size=(64, 64), stride=(24, 64))]
)
def test_a_guide_corrects_a_model_that_knows_nothing(tiny, guide, test_cfg):
    def accuracy(name, guide):
        options = {
            "train_cfg": dict(warmup_iters=1, rounds=1, round_iters=1),
            "model.test_cfg": test_cfg,
            "train_dataloader.dataset.target.data_prefix.img_path": "day/images",
            "custom_hooks.0": dict(rule=dict(ceiling=0), guide=guide),
        }
        store = WorkDir(tiny.train(options, name)).round(1)
        truth = [read(tiny.data / f"day/labels/{number}.png") for number in range(12)]
        return np.mean([store.read_labels(str(n)) == labels for n, labels in enumerate(truth)])

    assert accuracy("alone", None) < 0.5 < 0.7 < accuracy("guided", guide | {"crops": 24})


def test_many_crops_of_one_image_count_once(tiny, guide):
    run = tiny.train({"custom_hooks.0.guide": guide, "train_dataloader.dataset.source.indices": 1})
    assert "trust of 0.00" in next(run.glob("*/*.log")).read_text("utf-8")
    page = write_report(run).read_text("utf-8")
    assert "trust of 0.00" in page
    assert "too little of these classes to judge: sky" in page


@pytest.mark.parametrize("guide", [True, "dinov2", dict(pretrained=None), dict(crops=1)])
def test_a_mistyped_guide_is_refused(guide):
    with pytest.raises(InputError, match="guide"):
        PLDGHook(guide=guide)


def test_missing_weights_cost_no_warm_up(tiny, guide):
    with pytest.raises(InputError, match=r"(?s)absent\.pth.*guide=dict\(pretrained=FILE\)"):
        tiny.train({"custom_hooks.0.guide": guide | {"pretrained": "absent.pth"}})
    assert not [*tiny.folder.glob("run/*.pth")]


def test_a_guide_needs_a_source(tiny, trained, guide):
    options = {
        "load_from": str(trained / "warmup.pth"),
        "train_cfg.warmup_iters": 0,
        "model.uda.source": None,
        "train_dataloader.dataset": dict(source=None),
        "custom_hooks.0.guide": guide,
    }
    with pytest.raises(InputError, match="learns from the source"):
        tiny.train(options)
