# DeepLabV2 on ResNet-101: output stride 8, frozen batch normalisation.
model = dict(
    type="UDASegmentor",
    pretrained="auto",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size=(512, 1024),
    ),
    backbone=dict(
        type="ResNet",
        depth=101,
        strides=(1, 2, 1, 1),
        dilations=(1, 1, 2, 4),
        norm_cfg=dict(type="BN", requires_grad=False),
        norm_eval=True,
    ),
    decode_head=dict(type="DeepLabV2Head", num_classes=19),
    test_cfg=dict(mode="whole"),
)
