"""The split, the losses and the other pure functions, each against a plain restatement."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from idpl_mmseg.core import losses
from idpl_mmseg.core.debiasing import class_offsets
from idpl_mmseg.core.exposure import Reading, best_exposure
from idpl_mmseg.core.jitter import Jitter, restyled
from idpl_mmseg.core.mixing import half_of_the_classes, visible_blocks
from idpl_mmseg.core.ranking import label_next
from idpl_mmseg.core.resampling import enlarge, resize
from idpl_mmseg.core.schedule import plan
from idpl_mmseg.core.subdomains import Instances, confidence_coefficients, easy_images

seeds = st.integers(0, 999)


@given(seeds, st.integers(1, 30), st.integers(2, 8))
def test_the_coefficient_is_the_share_of_instances_above_the_median(seed, images, classes):
    torch.manual_seed(seed)
    pixels = torch.tensor([0, 1, 500, 9000])[torch.randint(4, (images, classes))].double()
    pixels[:, 0] = 5000
    confidence = torch.rand_like(pixels)
    large = Instances(pixels, confidence, pixels[:, 0]).confidence_of_large(0.001)
    median = np.median(confidence[pixels > 1])
    expected = [
        (q[n > 1] >= median).double().mean() for q, n in zip(confidence, pixels, strict=True)
    ]
    assert torch.allclose(confidence_coefficients(large), torch.stack(expected))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=2), st.floats(0, 1))
def test_the_top_images_are_easy_with_ties_by_confidence_and_then_order(scores, share):
    count = np.clip(round(share * len(scores)), 1, len(scores) - 1)
    ranked = sorted(range(len(scores)), key=lambda i: (-scores[i][0], -scores[i][1], i))
    easy = easy_images(*torch.tensor(scores).T, share)
    assert easy.nonzero()[:, 0].tolist() == sorted(ranked[:count])


@given(seeds, st.floats(0, 0.9))
def test_each_loss_is_a_mean_over_its_own_pixels(seed, ignored):
    torch.manual_seed(seed)
    logits, weight = torch.randn(2, 4, 8, 8), torch.rand(4) + 0.1
    labels = torch.randint(4, (2, 8, 8)).where(torch.rand(2, 8, 8) >= ignored, 255)
    log_probs, kept = logits.log_softmax(1), labels != 255
    rows, soft = log_probs.movedim(1, -1)[kept], torch.randn(2, 4, 8, 8).softmax(1)
    pairs = [
        (losses.cross_entropy(log_probs, labels), F.cross_entropy(rows, labels[kept])),
        (
            losses.cross_entropy(log_probs, labels, weight),
            F.cross_entropy(rows, labels[kept], weight),
        ),
        (
            losses.soft_cross_entropy(log_probs, soft, kept),
            F.cross_entropy(rows, soft.movedim(1, -1)[kept]),
        ),
        (
            losses.divergence_from_uniform(log_probs, kept),
            F.kl_div(rows, torch.full_like(rows, 0.25), reduction="batchmean"),
        ),
    ]
    for ours, plain in pairs:
        assert float(ours) == pytest.approx(float(plain), rel=1e-4)


def test_dice_counts_the_labelled_classes_alike_and_no_ignored_pixel():
    labels = torch.tensor([0] * 90 + [1] * 10 + [255] * 50).view(1, 1, -1)
    predicted = torch.tensor([0] * 85 + [1] * 10 + [2] * 5 + [1] * 50).view(1, 1, -1)
    log_probs = F.one_hot(predicted, 4).movedim(-1, 1).float().log()
    scores = [2 * 85 / (85 + 90 + 1), 2 * 5 / (10 + 10 + 1)]
    assert float(losses.dice_loss(log_probs, labels)) == pytest.approx(1 - np.mean(scores))


@pytest.mark.parametrize(
    "function", [partial(losses.cross_entropy, class_weight=torch.ones(3)), losses.dice_loss]
)
def test_a_loss_without_pixels_is_zero_and_in_the_graph(function):
    logits = torch.randn(1, 3, 4, 4, requires_grad=True)
    loss = function(logits.log_softmax(1), torch.full((1, 4, 4), 255))
    loss.backward()
    assert loss == 0
    assert not logits.grad.any()


@given(*[st.integers(1, 20)] * 2, *[st.integers(20, 50)] * 2, st.booleans())
def test_enlarging_by_products_is_bilinear(height, width, tall, wide, align_corners):
    maps = torch.randn(2, 3, height, width, generator=torch.Generator().manual_seed(0))
    results = (how(maps, (tall, wide), align_corners) for how in (enlarge, resize))
    assert torch.allclose(*results, atol=1e-4)


@given(st.integers(0, 50), st.integers(0, 4), st.integers(1, 50), st.floats(0, 1))
def test_phases_tile_the_run_and_each_decays(warmup, rounds, length, align):
    phases = plan(warmup, rounds, length, (0.5, 0.2), align, 0.2)
    steps = [step for phase in phases for step in range(phase.start, phase.stop)]
    assert steps == [*range(warmup + rounds * length)]
    assert [phase.rate for phase in phases if phase.round] == [0.5, 0.2, 0.2, 0.2][:rounds]
    for phase in phases:
        rates = [phase.rate_at(step, 0) for step in range(phase.start, phase.stop)]
        assert rates == sorted(rates, reverse=True)


def test_one_cycle_gives_three_rounds_the_rates_of_one_long_round():
    def rates(*arguments):
        phases = plan(7, *arguments)
        return [
            phase.rate_at(step, 0) for phase in phases for step in range(phase.start, phase.stop)
        ]

    assert rates(3, 5, 0.8, 0, 0, True) == rates(1, 15, 0.8, 0, 0) != rates(3, 5, 0.8, 0, 0)


@given(seeds, st.integers(1, 9))
def test_classmix_takes_half_of_the_classes_whole(seed, classes):
    torch.manual_seed(seed)
    labels = torch.randint(classes, (3, 6, 6))
    labels[:, 0] = 255
    for crop, pasted in zip(labels, half_of_the_classes(labels), strict=True):
        taken, left = ({*crop[mask].tolist()} for mask in (pasted, ~pasted))
        assert not taken & left
        assert len(taken) == math.ceil(len(taken | left - {255}) / 2)


def test_masking_hides_whole_blocks():
    torch.manual_seed(0)
    visible = visible_blocks(torch.empty(50, 64, 60), 0.7, 16)
    assert visible.float().mean() == pytest.approx(0.3, abs=0.05)
    assert visible[:, 16:32, :16].all((1, 2)).equal(visible[:, 16:32, :16].any((1, 2)))


def test_debiasing_stops_at_the_source_frequency():
    torch.manual_seed(0)
    logits, weight = torch.randn(20000, 2) * 3, torch.tensor([1.0, 100.0])
    offsets = class_offsets(logits, torch.tensor([0.7, 0.3]), weight)
    assert (logits + offsets).argmax(1).float().mean() == pytest.approx(0.3, abs=0.02)
    assert class_offsets(logits, torch.tensor([0.999, 0.001]), weight)[1] == -weight[1].log()
    assert not class_offsets(logits, torch.tensor([0.7, 0.3]), torch.ones(2)).any()


def test_restyling_takes_the_other_batchs_tones():
    torch.manual_seed(0)
    day, valid = 100 + 100 * torch.rand(2, 3, 32, 32), torch.ones(2, 32, 32, dtype=torch.bool)
    dusk = day.flip(0) * torch.tensor([0.5, 0.3, 0.2]).view(3, 1, 1)
    toned = restyled(day, valid, dusk, valid)
    assert torch.allclose(toned.mean((0, 2, 3)), dusk.mean((0, 2, 3)), atol=1)


@pytest.mark.parametrize("bands", [1, 3, 5])
def test_jitter_changes_tones_and_moves_nothing(bands):
    torch.manual_seed(0)
    images = torch.full((8, bands, 9, 9), 30.0)
    images[..., 2, 6] = 120
    for _ in range(4):
        jittered = Jitter(0.3, 0.1, 0.6)(images)
        assert (jittered.flatten(2).argmax(2) == 2 * 9 + 6).all()
        assert jittered[:, 0, 0, 0].std() > 1


def test_the_ranking_covers_a_new_class_before_repeating_one():
    pixels = torch.tensor([[100.0, 0], [99, 0], [0, 1], [0, 2]])
    picks = label_next(Instances(pixels, torch.full_like(pixels, 0.5), torch.zeros(4)))
    assert [(image, name) for image, _, name in picks[:2]] == [(3, 1), (0, 0)]


def test_information_needs_both_confidence_and_variety():
    assert Reading.of(50 * torch.eye(4)) == pytest.approx((math.log(4), 0), abs=1e-6)
    assert Reading.of(50 * torch.eye(4)[[0, 0, 0]]) == pytest.approx((0, 0), abs=1e-6)
    assert Reading.of(torch.zeros(5, 4)) == pytest.approx((0, math.log(4)), abs=1e-6)


@pytest.mark.parametrize(
    ("brighter", "chosen"),
    [((1.1, 0.4), 2), ((1.04, 0.4), 1), ((1.5, 0.6), 1), ((0.1, 0.01), 1)],
    ids=["better", "too close", "more false objects", "blank"],
)
def test_another_exposure_must_be_both_more_telling_and_surer(brighter, chosen):
    readings = {0.5: Reading(math.nan, math.nan), 1: Reading(1, 0.5), 2: Reading(*brighter)}
    assert best_exposure(readings) == chosen
