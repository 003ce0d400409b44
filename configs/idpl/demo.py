# What `idpl-mmseg demo` trains: IDPL with restyling and ClassMix, on a tiny network from scratch.
_base_ = "../_base_/runtime.py"

data_root = "work_dirs/demo/data"

_streets = dict(
    type="FolderDataset",
    data_root="${data_root}",
    metainfo=dict(
        classes=("sky", "building", "road", "sidewalk", "tree", "car", "pole", "sign", "person"),
        hard_classes=("pole", "sign", "person"),
        palette=[
            *([70, 130, 180], [70, 70, 70], [128, 64, 128], [244, 35, 232], [107, 142, 35]),
            *([0, 0, 142], [153, 153, 153], [220, 220, 0], [220, 20, 60]),
        ],
    ),
)
_load = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")]
_window = dict(type="RandomWindow", size=(64, 64), zoom=(0.8, 1.25))
_train_pipeline = [*_load, _window, dict(type="PackSegInputs")]
test_pipeline = [*_load, dict(type="PackSegInputs")]

train_dataloader = dict(
    batch_size=4,
    num_workers=0,
    dataset=dict(
        type="DomainPair",
        source=dict(
            **_streets,
            data_prefix=dict(img_path="day/images", seg_map_path="day/labels"),
            pipeline=_train_pipeline,
        ),
        target=dict(**_streets, data_prefix=dict(img_path="dusk/images"), pipeline=_train_pipeline),
    ),
)
val_dataloader = dict(
    batch_size=10,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        **_streets,
        data_prefix=dict(img_path="dusk_test/images", seg_map_path="dusk_test/labels"),
        pipeline=test_pipeline,
    ),
)
test_dataloader = val_dataloader

_norm = dict(type="GN", num_groups=4)
model = dict(
    type="UDASegmentor",
    data_preprocessor=dict(mean=[127.5] * 3, std=[64.0] * 3, bgr_to_rgb=True),
    backbone=dict(
        type="ResNet",
        depth=18,
        stem_channels=16,
        base_channels=16,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(0, 1, 2),
        norm_cfg=_norm,
    ),
    neck=dict(type="FPN", in_channels=None, out_channels=32, num_outs=3),
    decode_head=dict(
        type="FPNHead",
        in_index=[0, 1, 2],
        feature_strides=[4, 8, 16],
        channels=32,
        num_classes=9,
        dropout_ratio=0,
        norm_cfg=_norm,
    ),
    jitter=0.15,
    restyle=1,
    uda=dict(
        source=dict(type="SourceLoss", balance=0.5),
        pseudo=dict(type="PseudoLabelLoss"),
        subdomain=dict(
            type="SubdomainAdversarialLoss",
            weight=0.01,
            discriminator=dict(type="SelfAttentionDiscriminator", channels=32),
        ),
        mixed=dict(type="ConsistencyLoss", mix=True),
    ),
)
custom_hooks = [
    dict(type="PLDGHook", rule=dict(gamma=32), batch_size=20),
    dict(type="SubdomainSplitHook"),
]

train_cfg = dict(
    type="AdaptationLoop",
    warmup_iters=700,
    rounds=5,
    round_iters=100,
    round_rates=0.75,
    precision="float32",  # layers this narrow gain nothing from bfloat16
)
optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="AdamW", lr=4e-3, weight_decay=0.01, fused=True)
)
