# Another segmentor: SegFormer on MiT-B0, with the rates that transformers are trained at.
_base_ = "./gta2cs.py"

model = dict(
    pretrained="https://download.openmmlab.com/mmsegmentation/v0.5/pretrain/segformer/mit_b0_20220624-7e0fe6dd.pth",
    backbone=dict(
        _delete_=True,
        type="MixVisionTransformer",
        embed_dims=32,
        num_layers=[2] * 4,
        num_heads=[1, 2, 5, 8],
    ),
    decode_head=dict(
        type="SegformerHead", in_index=[0, 1, 2, 3], channels=256, norm_cfg=dict(type="BN")
    ),
)
optim_wrapper = dict(optimizer=dict(lr=6e-4, weight_decay=0.01))
train_cfg = dict(ramp=0.05)
