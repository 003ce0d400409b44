# CamVid from day to dusk, as `idpl-mmseg data camvid` lays it out.
data_root = "data/camvid"

_camvid = dict(
    type="FolderDataset",
    data_root="${data_root}",
    encoding=[*[(value, value) for value in range(11)], (11, 255)],
    metainfo=dict(
        classes=(
            *("sky", "building", "pole", "road", "pavement", "tree"),
            *("sign", "fence", "car", "pedestrian", "bicyclist"),
        ),
        hard_classes=("pole", "pavement", "sign", "fence", "pedestrian", "bicyclist"),
        palette=[
            *([70, 130, 180], [70, 70, 70], [250, 250, 210], [128, 64, 128], [244, 35, 232]),
            *([107, 142, 35], [220, 220, 0], [190, 153, 153], [0, 0, 142], [220, 20, 60]),
            [255, 140, 0],
        ],
    ),
)
_scale = (320, 240)
_train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(type="RandomWindow", size=(128, 160), scale=_scale, zoom=(0.8, 1.25)),
    dict(type="PackSegInputs"),
]
test_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="Resize", scale=_scale, keep_ratio=True),
    dict(type="LoadAnnotations"),
    dict(type="PackSegInputs"),
]
tta_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(type="Resize", scale=(w, w * 3 // 4), keep_ratio=True) for w in (256, 320, 384)],
            [dict(type="RandomFlip", prob=chance) for chance in (0.0, 1.0)],
            [dict(type="LoadAnnotations")],
            [dict(type="PackSegInputs")],
        ],
    ),
]

train_dataloader = dict(
    batch_size=4,
    dataset=dict(
        type="DomainPair",
        source=dict(
            **_camvid,
            data_prefix=dict(img_path="day/images", seg_map_path="day/labels"),
            pipeline=_train_pipeline,
        ),
        target=dict(**_camvid, data_prefix=dict(img_path="dusk/images"), pipeline=_train_pipeline),
    ),
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        **_camvid,
        data_prefix=dict(img_path="dusk_test/images", seg_map_path="dusk_test/labels"),
        pipeline=test_pipeline,
    ),
)
test_dataloader = val_dataloader
