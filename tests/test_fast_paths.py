"""Each fast path against its plain form."""

import copy

import pytest
import torch
from helpers import build, random_batch, total_loss
from mmengine.config import ConfigDict
from mmseg.models import EncoderDecoder, ResNet
from torch.nn import functional as F

from idpl_mmseg.core.resampling import resize
from idpl_mmseg.models import folding
from idpl_mmseg.models.fast_conv import SlicingConv2d, conv_as_product, speed_up_convolutions
from idpl_mmseg.models.inference import logit_strips, resized


def gradients(model, loss):
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*model.parameters()])])


@pytest.mark.parametrize("stride", [(1, 1), (2, 2)])
def test_a_convolution_as_a_product(stride):
    x, weight, bias = torch.randn(2, 5, 7, 6), torch.randn(4, 5, 3, 3), torch.randn(4)
    expected = F.conv2d(x, weight, bias, stride, padding=1)
    assert torch.allclose(conv_as_product(x, weight, bias, stride), expected, atol=1e-4)


def test_a_narrow_strided_convolution_by_slicing():
    layer, x = torch.nn.Conv2d(4, 8, 1, stride=2), torch.randn(2, 4, 7, 6)
    expected = layer(x)
    speed_up_convolutions(layer)
    assert type(layer) is SlicingConv2d
    assert torch.allclose(layer(x), expected, atol=1e-6)


@pytest.mark.parametrize("depth", [18, 50])
def test_folded_normalisation(depth):
    torch.manual_seed(0)
    plain = ResNet(depth, stem_channels=4, base_channels=4, norm_eval=True).double()
    plain.train()
    for name, value in plain.state_dict().items():
        if "bn" in name and value.is_floating_point():
            value.uniform_(0.5, 1.5)
    folded, images = copy.deepcopy(plain), torch.randn(2, 3, 64, 64).double()
    folding.fold_while_training(folded)
    ours, theirs = (model(images)[-1] for model in (folded, plain))
    assert torch.allclose(ours, theirs)
    expected = gradients(plain, theirs.sum())
    assert torch.allclose(gradients(folded, ours.sum()), expected)
    with folding.folded(folded, torch.float64):
        assert torch.allclose(folded(images)[-1], theirs)
    assert torch.allclose(gradients(folded, folded(images)[-1].sum()), expected)
    folding.fold_for_good(folded, torch.float64)
    assert torch.allclose(folded(images)[-1], theirs)


def test_one_pass_for_both_domains(monkeypatch):
    model = build(jitter=0)
    joint = gradients(model, total_loss(model(random_batch(), mode="adapt")))
    monkeypatch.setattr(model, "_is_per_sample", lambda: False)
    apart = gradients(model, total_loss(model(random_batch(), mode="adapt")))
    assert torch.allclose(joint, apart, atol=1e-4)


def test_each_part_of_an_accumulated_batch_has_easy_and_hard_crops():
    batch = random_batch(count=8)
    for crops in batch.crops.values():
        crops.labels[:, 0, 0] = torch.arange(8)
    parts = [[c.labels[:, 0, 0].tolist() for c in part.crops.values()] for part in batch.parts(2)]
    assert parts == [[[i, i + 4]] * 2 for i in range(4)]


@pytest.mark.parametrize("size", [(100, 150), (40, 150), (64, 64)])
@torch.no_grad()
def test_the_sliding_window_by_strips(size):
    window = ConfigDict(mode="slide", crop_size=(64, 64), stride=(40, 48))
    model, images = build(test_cfg=window).eval(), torch.randn(2, 3, *size)
    expected = EncoderDecoder.slide_inference(model, images, [{}])
    assert torch.allclose(torch.cat([*logit_strips(model, images)], 2), expected, atol=1e-5)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("size", [(77, 31), (9, 50), (23, 20)])
def test_resizing_by_strips(size, align_corners):
    maps = torch.randn(1, 3, 23, 17)
    strips = resized(maps.split(5, 2), 23, size, align_corners)
    assert torch.allclose(torch.cat([*strips], 2), resize(maps, size, align_corners), atol=1e-4)
