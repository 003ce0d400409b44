import pytest
import torch
from helpers import CLASSES, build, random_batch, read
from torch.nn import functional as F

from idpl_mmseg import SelfAttentionDiscriminator
from idpl_mmseg.core.attention import ClassHeads, class_masks
from idpl_mmseg.datasets import Crops
from idpl_mmseg.models import SubdomainAdversarialLoss
from idpl_mmseg.store import Checkpoints


def moved_by(model, loss):
    model.zero_grad()
    loss.backward(retain_graph=True)
    moved = (n for n, p in model.named_parameters() if p.grad is not None and p.grad.any())
    return {name.partition(".")[0] for name in moved}


@pytest.mark.parametrize(
    ("discriminator", "learners"),
    [
        (dict(type="SelfAttentionDiscriminator"), {"backbone", "neck"}),
        (dict(type="SelfAttentionDiscriminator", heads="global"), {"backbone", "neck"}),
        (dict(type="OutputDiscriminator", channels=4), {"backbone", "neck", "decode_head"}),
    ],
)
def test_each_side_learns_from_its_own_loss_alone(discriminator, learners):
    model = build(uda=dict(adv=dict(type="SubdomainAdversarialLoss", discriminator=discriminator)))
    outputs = model(random_batch(classes=3), mode="adapt")
    assert moved_by(model, outputs["adv.loss_discriminator"]) == {"uda"}
    assert moved_by(model, outputs["adv.loss_fool"]) == learners


def test_masks_are_the_averaged_one_hot_labels():
    torch.manual_seed(0)
    labels, valid = torch.randint(3, (2, 16, 24)), torch.rand(2, 16, 24) > 0.2
    plain = F.avg_pool2d((F.one_hot(labels) * valid[..., None]).movedim(3, 1).float(), 8)
    assert torch.allclose(class_masks(labels, valid, 3, (2, 3)), plain)


def test_attention_is_the_formula():
    torch.manual_seed(0)
    heads, z, entropy = ClassHeads(8, 3), torch.randn(1, 8, 30), torch.rand(1, 30)
    masks = F.one_hot(torch.arange(30) % 3).T[None].float()
    for c, attention in enumerate(heads.attention(z, masks, entropy)[0]):
        query = z[0][:, masks[0, c] > 0].mean(1) @ heads.query[c]
        scores = query @ (heads.key[c].T @ z[0]) / 8**0.5 + (masks[0, c] * (1 + entropy[0])).log()
        assert torch.allclose(attention, scores.softmax(0), atol=1e-6)


@torch.no_grad()
def test_on_real_predictions_attention_rises_with_entropy_and_stays_on_its_class(trained, streets):
    model = build().eval()
    model.load_state_dict(torch.load(Checkpoints(trained).latest())["state_dict"])
    image = torch.from_numpy(read(streets / "dusk/images/0.png")).movedim(2, 0).flip(0)[None]
    unlabelled = torch.full_like(image[:, 0], 255)
    view = model.view(Crops(image, unlabelled, unlabelled > 0))
    view.features = model.extract_feat(model.normalise(view.images))
    discriminator = model.uda.subdomain.discriminator
    features, masks, entropy = discriminator.read(view)
    verdict = discriminator(features, masks, entropy)
    blind = discriminator(features, masks, torch.zeros_like(entropy)).attention[0]
    assert verdict.present.sum() >= 3
    for c in verdict.present[0].nonzero()[:, 0]:
        attention = verdict.attention[0, c]
        assert attention[masks[0, c].flatten() > 0].sum() == pytest.approx(1, abs=1e-5)
        assert attention @ entropy.flatten() > blind[c] @ entropy.flatten()


def planted_term():
    torch.manual_seed(0)
    term = SubdomainAdversarialLoss(dict(type=SelfAttentionDiscriminator, channels=16))
    term.discriminator.create(4, 2)
    masks = torch.zeros(4, 2, 8, 8)
    masks[:, 0, :, :4] = masks[:, 1, :, 4:] = 1
    return term, masks


def test_the_discriminator_finds_a_planted_gap_and_the_adversarial_loss_closes_it():
    term, masks = planted_term()
    gap = torch.tensor([2.0, -2, 0, 0]).view(1, 4, 1, 1).requires_grad_()

    def train(optimizers, steps):
        for _ in range(steps):
            easy, hard = torch.randn(2, 4, 4, 8, 8)
            sides = (easy, hard + gap * masks[:, 1:])  # only class 1 differs
            outputs = term.confront(*((side, masks, masks[:, 0] * 0) for side in sides))
            term.zero_grad()
            gap.grad = None
            (outputs["loss_discriminator"] + outputs["loss_fool"]).backward()
            for optimizer in optimizers:
                optimizer.step()
        return outputs["correct"][1]

    judge = torch.optim.Adam(term.parameters(), 3e-3)
    assert train([judge], 80) > 0.9
    assert train([judge, torch.optim.SGD([gap], 0.1)], 250) < 0.7
    assert gap.norm() < 0.5


def test_a_class_on_one_side_only_decides_nothing():
    term, masks = planted_term()
    only_first, only_second = masks.clone(), masks.clone()
    only_first[:, 1] = only_second[:, 0] = 0
    features = torch.randn(4, 4, 8, 8, requires_grad=True)
    sides = [(features, m, masks[:, 0]) for m in (masks, only_first, only_second)]
    assert term.confront(*sides[:2])["aligned"].tolist() == [1, 0]
    for name in ("loss_discriminator", "loss_fool"):
        loss = term.confront(*sides[1:])[name]
        assert loss == 0
        assert loss.requires_grad


def test_padding_belongs_to_no_class():
    model, batch = build(), random_batch()
    batch.crops["target"].valid[:, 32:] = False
    view = model.view(batch.crops["target"])
    model.look([view], model.jitter)
    _, masks, _ = model.uda.subdomain.discriminator.read(view)
    assert masks.shape[1] == CLASSES
    assert masks.sum(1)[:, :4].allclose(torch.tensor(1.0))
    assert not masks[:, :, 4:].any()
