# A narrow Semantic FPN on ResNet-18 with frozen batch normalisation, light enough for a CPU.
model = dict(
    type="UDASegmentor",
    pretrained="auto",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        # At other sizes the coarse maps drift against the image, by pixels that thin classes lack.
        test_cfg=dict(size_divisor=32),
    ),
    backbone=dict(
        type="ResNet", depth=18, norm_cfg=dict(type="BN", requires_grad=False), norm_eval=True
    ),
    neck=dict(type="FPN", in_channels=None, out_channels=64, num_outs=4),
    decode_head=dict(
        type="FPNHead",
        in_index=[0, 1, 2, 3],
        feature_strides=[4, 8, 16, 32],
        channels=64,
        dropout_ratio=0,
        norm_cfg=dict(type="GN", num_groups=8),
    ),
    test_cfg=dict(mode="whole"),
)
