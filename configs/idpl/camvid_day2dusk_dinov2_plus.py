# IDPL+ on CamVid from day to dusk, with DINOv2-S.
_base_ = "./camvid_day2dusk_plus.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="TimmBackbone",
        model_name="vit_small_patch14_dinov2.lvd142m",
        out_indices=[2, 5, 8, 11],
        patch_stride=10,  # the input is enlarged until a patch covers 10 of its pixels
        train_from="blocks.6",  # which halves the backbone's time per step
    ),
    neck=dict(
        _delete_=True,
        type="MultiLevelNeck",
        in_channels=None,
        out_channels=64,
        scales=[2, 2, 1, 1],
        norm_cfg=dict(type="GN", num_groups=8),
        act_cfg=dict(type="ReLU"),
    ),
    decode_head=dict(feature_strides=[4, 4, 8, 8]),
)
# The backbone's rate falls tenfold from its last block to its embeddings.
_rates = {f"backbone.model.model.blocks.{i}.": 0.05 * 0.1 ** ((11 - i) / 12) for i in range(12)}
_rates["backbone."] = 0.005
optim_wrapper = dict(
    paramwise_cfg=dict(custom_keys={key: dict(lr_mult=rate) for key, rate in _rates.items()})
)
train_cfg = dict(warmup_iters=450, ramp=0.1)
# Attention makes an enlarged view cost three times the plain one.
custom_hooks = [dict(type="PLDGHook", rule=dict(gamma=32)), dict(type="SubdomainSplitHook")]
