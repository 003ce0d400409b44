from types import SimpleNamespace

import pytest
import torch
from helpers import CLASSES, EVERY_TERM, MODEL, build, random_batch, total_loss
from mmengine.config import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.structures import PixelData
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample

from idpl_mmseg import InputError
from idpl_mmseg.datasets import Batch, Crops
from idpl_mmseg.engine.config import load_config
from idpl_mmseg.models import Step

STOCK = {
    "pspnet": "pspnet/pspnet_r18-d8_4xb2-80k_cityscapes-512x1024.py",
    "deeplabv3plus": "deeplabv3plus/deeplabv3plus_r18-d8_4xb2-80k_cityscapes-512x1024.py",
    "upernet-swin": "swin/swin-tiny-patch4-window7-in1k-pre_upernet_8xb2-160k_ade20k-512x512.py",
    "segformer": "segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512.py",
    "unet": "unet/unet-s5-d16_fcn_4xb4-ce-1.0-dice-3.0-40k_drive-64x64.py",
    "fpn": "sem_fpn/fpn_r50_4xb2-80k_cityscapes-512x1024.py",
}


def stock(name):
    config = load_config(f"mmseg::{STOCK[name.removesuffix('-binary')]}").model
    config.pretrained = config.backbone.init_cfg = None
    config.data_preprocessor.size = (64, 64)
    if name.endswith("-binary"):
        for head in (config.decode_head, config.auxiliary_head):
            head.update(out_channels=1, loss_decode=dict(type="CrossEntropyLoss", use_sigmoid=True))
    return config


def built(config, **changes):
    return revert_sync_batchnorm(MODELS.build(ConfigDict(config.to_dict() | changes)))


@pytest.mark.parametrize("name", [*STOCK, "unet-binary"])
def test_a_stock_segmentor_adapts_and_predicts_as_it_does_unwrapped(name):
    config = stock(name)
    plain, wrapped = built(config), built(config, type="UDASegmentor")
    missing, unexpected = wrapped.load_state_dict(plain.state_dict(), strict=False)
    assert {key.partition(".")[0] for key in missing} == {"uda"}
    assert not unexpected

    def predict(model):
        meta = dict(ori_shape=(100, 120), img_shape=(80, 96), pad_shape=(80, 96))
        images = torch.randn(1, 3, 80, 96, generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            return model.eval()(images, [SegDataSample(metainfo=meta)], mode="predict")[0]

    ours, theirs = predict(wrapped), predict(plain)
    assert torch.allclose(ours.seg_logits.data, theirs.seg_logits.data, atol=1e-5)
    assert ours.pred_sem_seg.data.equal(theirs.pred_sem_seg.data)

    total_loss(wrapped.train()(random_batch(classes=2), mode="adapt")).backward()
    learning = {n.partition(".")[0] for n, p in wrapped.named_parameters() if p.grad is not None}
    assert learning == {key.partition(".")[0] for key in wrapped.state_dict()}
    assert all(p.grad.isfinite().all() for p in wrapped.parameters() if p.grad is not None)


@pytest.mark.parametrize("name", ["pspnet", "unet", "unet-binary"])
def test_on_dense_labels_the_source_loss_is_mmsegs(name):
    model = built(stock(name), type="UDASegmentor").eval()
    crops = random_batch(classes=2).crops["source"]
    samples = [SegDataSample() for _ in crops.labels]
    for sample, labels in zip(samples, crops.labels, strict=True):
        sample.gt_sem_seg = PixelData(data=labels[None].long())
    theirs, _ = model.parse_losses(model.loss(model.normalise(crops.images.float()), samples))
    ours = model(Batch({"source": crops}), mode="adapt", phase="source")["source.loss"]
    assert ours.item() == pytest.approx(theirs.item(), rel=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(decode_head=[dict(type="FCNHead")], num_stages=2), "Cascades"),
        (dict(decode_head=dict(type="FCNHead", channels=8, num_classes=256)), "2 to 255"),
        (dict(decode_head=dict(type="FCNHead", in_channels=7, channels=8, num_classes=3)), "fit"),
        (dict(jitter=3), "jitter"),
        (dict(uda=dict(pseudo=dict(type="PseudoLabelLoss", weight=-1))), "weight"),
        (dict(uda=dict(pseudo=dict(type="PseudoLabelLoss", phases=["rounds"]))), "phase"),
    ],
)
def test_what_cannot_work_says_so_when_built(change, message):
    with pytest.raises(InputError, match=message):
        build(**change)


def test_a_step_runs_on_the_meta_device():
    """It has no values, so any wait for one, or any tensor made on another device, fails."""
    model = build(uda=EVERY_TERM, restyle=0.5, blur=1, noise=1).to("meta")
    outputs = model(random_batch().to(torch.device("meta")), mode="adapt")
    total_loss(outputs).backward()
    assert {name.partition(".")[0] for name in outputs} == {*EVERY_TERM} - {"output_space"}
    assert model.backbone.conv1.weight.grad.is_meta


def _all_ignored(source, target):
    source.labels[:] = target.labels[:] = 255


def _one_class(source, target):
    source.labels[:] = target.labels[:] = CLASSES - 1


def _no_shared_class(source, target):
    target.labels[0], target.labels[1] = 0, 1


def _a_black_crop_of_padding(source, target):
    target.images[0], target.labels[0], target.valid[0] = 0, 255, False


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "edit", [_all_ignored, _one_class, _no_shared_class, _a_black_crop_of_padding]
)
def test_losses_and_gradients_stay_finite(dtype, edit):
    model, batch = build(uda=EVERY_TERM, restyle=1), random_batch(classes=3, size=(32, 32))
    edit(*batch.crops.values())
    with torch.autocast("cpu", dtype):
        outputs = model(batch, mode="adapt") | model(batch, mode="adapt", phase="align")
    total_loss(outputs).backward()
    assert [name for name, value in outputs.items() if not value.isfinite().all()] == []
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


def test_class_weights_reach_the_source_loss_alone():
    def losses(weights):
        head = MODEL["decode_head"]
        loss = dict(type="CrossEntropyLoss", class_weight=weights)
        return build(decode_head=head | dict(loss_decode=loss))(random_batch(), mode="adapt")

    even, uneven = losses(None), losses([9.0] + [1.0] * (CLASSES - 1))
    assert even["pseudo.loss"] == uneven["pseudo.loss"]
    assert even["source.loss"] != uneven["source.loss"]


def test_live_batch_normalisation_never_sees_both_domains_at_once():
    backbone = MODEL["backbone"] | dict(norm_cfg=dict(type="BN"))
    for frozen, expected in ((False, [2, 2]), (True, [4])):
        model, sizes = build(backbone=backbone | dict(norm_eval=frozen)), []
        model.backbone.register_forward_pre_hook(lambda _, x, seen=sizes: seen.append(len(x[0])))
        model(random_batch(), mode="adapt")
        assert sizes == expected


def test_the_teacher_is_a_running_mean_in_eval_mode():
    model = build(uda=EVERY_TERM, teacher_decay=0.9).train()
    teacher, bias = model.uda.teacher, model.decode_head.conv_seg.bias
    for step, value in enumerate([3.0, 6.0, 9.0]):
        bias.data[:] = value
        teacher.follow(model, step)
    assert teacher.segmentor.decode_head.conv_seg.bias.allclose(torch.tensor(6.0))
    assert not any(module.training for module in teacher.modules())


def test_the_rounds_may_have_a_jitter_of_their_own():
    def loss(phase, **jitters):
        return build(**jitters)(random_batch(), mode="adapt", phase=phase)["source.loss"]

    for phase, strength in {"source": 0.5, "round": 0}.items():
        mixed = loss(phase, jitter=0.5, round_jitter=0)
        assert mixed == loss(phase, jitter=strength) != loss(phase, jitter=0.5 - strength)


def test_rebalancing_takes_labels_from_a_class_that_the_teacher_overpredicts():
    def share_of_class_0(rebalance):
        model = build(uda={"teach": dict(type="ConsistencyLoss", rebalance=rebalance)})
        classifier, term = model.uda.teacher.segmentor.decode_head.conv_seg, model.uda.teach
        torch.nn.init.normal_(classifier.weight, std=0.2)
        classifier.bias.data[0] = 3
        step = Step(model, {"target": model.view(random_batch().crops["target"])}, False)
        return [term.views(step)[0].labels for _ in range(30)][-1].eq(0).float().mean()

    assert share_of_class_0(0) > share_of_class_0(0.5) > share_of_class_0(1) > 1 / CLASSES


def test_rebalancing_leaves_a_class_alone_that_the_source_lacks():
    term = build(uda={"teach": dict(type="ConsistencyLoss", rebalance=1)}).uda.teach
    logits = torch.tensor([0.0] * (CLASSES - 1) + [-30]).view(1, -1, 1, 1)
    term.prepare(SimpleNamespace(source_frequency=logits.softmax(1).flatten()))
    assert torch.allclose(term._rebalanced(logits, torch.ones(1, 1, 1)), logits, atol=1e-4)


def test_padding_changes_no_loss():
    model, batch = build(uda=EVERY_TERM, jitter=0), random_batch()
    target = batch.crops["target"]
    target.valid[:, 40:], target.labels[:, 40:] = False, 255
    other = Crops(target.images.where(target.valid[:, None], 7), target.labels, target.valid)
    results = []
    for crops in (target, other):
        torch.manual_seed(0)
        results.append(
            total_loss(model(Batch(batch.crops | {"target": crops}, True), mode="adapt"))
        )
    assert results[0] == results[1]
