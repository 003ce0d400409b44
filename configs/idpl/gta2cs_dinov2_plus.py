# IDPL+ from GTA5 to Cityscapes, with DINOv2-B.
_base_ = "./gta2cs_plus.py"

model = dict(
    pretrained="auto",
    backbone=dict(
        _delete_=True,
        type="TimmBackbone",
        model_name="vit_base_patch14_dinov2.lvd142m",
        out_indices=[2, 5, 8, 11],
    ),
    neck=dict(type="MultiLevelNeck", in_channels=None, out_channels=256, scales=[4, 2, 1, 1]),
    test_cfg=dict(mode="slide", crop_size=(512, 512), stride=(384, 384)),
)
# The backbone's rate falls tenfold from its last block to its embeddings.
_rates = {f"backbone.model.model.blocks.{i}.": 0.1 * 0.1 ** ((11 - i) / 12) for i in range(12)}
_rates["backbone."] = 0.01
optim_wrapper = dict(
    paramwise_cfg=dict(custom_keys={key: dict(lr_mult=rate) for key, rate in _rates.items()})
)
train_cfg = dict(ramp=0.1)
