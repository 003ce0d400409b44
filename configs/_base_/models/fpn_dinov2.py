# A narrow Semantic FPN on four blocks of DINOv2-S, whose patches are made to cover 10 pixels.
model = dict(
    type="UDASegmentor",
    pretrained="auto",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
    ),
    backbone=dict(
        type="TimmBackbone",
        model_name="vit_small_patch14_dinov2.lvd142m",
        out_indices=[2, 5, 8, 11],
        patch_stride=10,
    ),
    neck=dict(
        type="MultiLevelNeck",
        in_channels=None,
        out_channels=64,
        scales=[2, 2, 1, 1],
        norm_cfg=dict(type="GN", num_groups=8),
        act_cfg=dict(type="ReLU"),
    ),
    decode_head=dict(
        type="FPNHead",
        in_index=[0, 1, 2, 3],
        feature_strides=[4, 4, 8, 8],
        channels=64,
        dropout_ratio=0,
        norm_cfg=dict(type="GN", num_groups=8),
    ),
    test_cfg=dict(mode="whole"),
)
