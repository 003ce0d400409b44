# IDPL+ from GTA5 to Cityscapes, with SegFormer on MiT-B5. The rates, the crops and the 40,000 steps
# are DAFormer's (Hoyer et al., CVPR 2022).
_base_ = "./gta2cs_segformer.py"

model = dict(
    pretrained="https://download.openmmlab.com/mmsegmentation/v0.5/pretrain/segformer/mit_b5_20220624-658746d9.pth",
    data_preprocessor=dict(size=(512, 512)),
    backbone=dict(embed_dims=64, num_layers=[3, 6, 40, 3], drop_path_rate=0.1),
    decode_head=dict(norm_cfg=dict(type="GN", num_groups=8)),
    restyle=0.75,
    uda=dict(
        output_space=None,
        smoothing=None,
        entropy=None,
        mixed=dict(type="ConsistencyLoss", mix=True, rebalance=0.5),
        source_overlap=dict(type="OverlapLoss"),
        target_overlap=dict(type="OverlapLoss", domain="target", weight=0.5),
    ),
)
custom_hooks = [
    dict(type="PLDGHook", zooms=(1, 0.75, 1.5)),
    dict(type="SubdomainSplitHook"),
]
_base_.train_dataloader.dataset.source.pipeline[2].size = (512, 512)
_base_.train_dataloader.dataset.target.pipeline[2].size = (512, 512)
train_dataloader = dict(batch_size=2, dataset=dict(rare_classes=0.01))
train_cfg = dict(
    warmup_iters=10000, align_share=0, rounds=5, round_iters=6000, round_rates=0.5, one_cycle=True
)
