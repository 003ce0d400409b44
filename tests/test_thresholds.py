import numpy as np
import pytest
import torch
from helpers import SHARED
from hypothesis import given
from hypothesis import strategies as st

from idpl_mmseg import InputError
from idpl_mmseg.core import DynamicThresholds
from idpl_mmseg.core.confidence import histogram, top_class
from idpl_mmseg.engine.rules import FixedRule, GlobalRule

shares = st.floats(0, 1)


def random_logits(seed, shape, sharpness=4):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)) * sharpness


def restated(logits, alpha, beta, gamma, initial, ceiling):
    """The rule with lists and np.quantile."""
    thresholds, labels = np.full(logits.shape[1], initial), []
    for image in logits:
        classes, confidence = (part.numpy() for part in top_class(image))
        for c in np.unique(classes):
            values = [*confidence[classes == c].astype(np.float16).tolist(), thresholds[c]]
            local = np.quantile(values, 1 - alpha * thresholds[c] ** gamma)
            thresholds[c] = min(0.999, beta * thresholds[c] + (1 - beta) * local)
        needed = np.minimum(thresholds, ceiling).astype(np.float32)
        labels.append(np.where(confidence >= needed[classes], classes, 255))
    return thresholds, np.array(labels)


@given(st.integers(0, 999), st.integers(2, 40), shares, shares, st.floats(0, 16), shares, shares)
def test_the_histogram_gives_the_plain_rule(seed, classes, alpha, beta, gamma, initial, ceiling):
    logits = random_logits(seed, (3, classes, 9, 11))
    rule = DynamicThresholds(classes, alpha, beta, gamma, initial, ceiling)
    labels = rule.label(logits)
    thresholds, expected = restated(logits, alpha, beta, gamma, initial, ceiling)
    assert np.allclose(rule.thresholds, thresholds, atol=1e-9)
    assert np.array_equal(labels, expected)


@given(st.integers(0, 999), st.integers(2, 255), st.floats(0, 100), st.booleans())
def test_the_top_class_is_that_of_softmax(seed, classes, sharpness, channels_last):
    logits = random_logits(seed, (classes, 70, 50), sharpness).round()  # with ties
    if channels_last:
        logits = logits.permute(1, 2, 0).contiguous().permute(2, 0, 1)
    top = top_class(logits)
    assert top.classes.long().equal(logits.argmax(0))
    assert torch.allclose(top.confidence, logits.softmax(0).amax(0), rtol=1e-5)
    assert histogram(top, classes).sum(1).equal(top.classes.flatten().bincount(minlength=classes))


@pytest.mark.parametrize("batch_size", [1, 2, 5])
def test_any_batch_size_gives_the_same_result(batch_size):
    logits, whole, split = random_logits(0, (7, 5, 20, 30)), *map(DynamicThresholds, (5, 5))
    assert whole.label(logits).equal(torch.cat([*map(split.label, logits.split(batch_size))]))
    assert whole.thresholds.equal(split.thresholds)


def test_an_absent_class_keeps_its_threshold():
    logits, rule = random_logits(0, (2, 3, 20, 20)), DynamicThresholds(3, initial=0.8)
    logits[:, 2] = -99
    rule.label(logits)
    assert rule.thresholds[2] == 0.8 != rule.thresholds[0]


def test_a_single_logit_counts_as_two():
    logit = random_logits(0, (2, 1, 20, 20))
    both = torch.cat([torch.zeros_like(logit), logit], 1)
    assert DynamicThresholds(2).label(logit).equal(DynamicThresholds(2).label(both))


def test_the_global_rule_keeps_its_share_of_each_class():
    tops, rule = [*map(top_class, random_logits(0, (4, 3, 50, 50), 1))], GlobalRule(share=0.25)
    rule.start(3, 1)
    for top in tops:
        rule.observe(counts := histogram(top, 3))
    classes, confidence = map(torch.stack, zip(*tops, strict=True))
    for c, threshold in enumerate(rule.step(counts)):
        assert (confidence[classes == c] >= threshold).float().mean() == pytest.approx(
            0.25, abs=0.01
        )
    assert FixedRule(0.7).step(counts).tolist() == [0.7] * 3


@pytest.mark.parametrize(
    "wrong", [{"alpha": 2}, {"beta": -1}, {"gamma": "8"}, {"num_classes": 256}]
)
def test_settings_are_checked(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        DynamicThresholds(**{"num_classes": 3} | wrong)


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the output of IAST's own selector")
def test_it_matches_the_published_selector():
    known = np.load(SHARED / "thresholds.npz")
    rule = DynamicThresholds(11, *(float(known[k]) for k in ("alpha", "beta", "gamma", "initial")))
    labels = []
    for logits, thresholds in zip(known["logits"], known["thresholds"], strict=True):
        labels.append(rule.label(torch.from_numpy(logits)[None])[0])
        assert np.abs(rule.thresholds.numpy() - thresholds).max() < 3e-4
    assert np.mean(np.array(labels) != known["labels"]) < 1e-3
