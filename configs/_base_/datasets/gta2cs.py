# GTA5 to Cityscapes, both exactly as downloaded.
source_root = "data/gta5"
target_root = "data/cityscapes"

_load = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")]
_pack = dict(type="PackSegInputs")
test_pipeline = [_load[0], dict(type="Resize", scale=(1024, 512), keep_ratio=True), _load[1], _pack]
label_pipeline = [_load[0], dict(type="Resize", scale=(1280, 640), keep_ratio=True), _pack]
tta_pipeline = [
    _load[0],
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(type="Resize", scale=(w, w // 2), keep_ratio=True) for w in (1024, 1280, 1536)],
            [dict(type="RandomFlip", prob=chance) for chance in (0.0, 1.0)],
            [_load[1]],
            [_pack],
        ],
    ),
]

train_dataloader = dict(
    batch_size=8,
    dataset=dict(
        type="DomainPair",
        source=dict(
            type="GTA5Dataset",
            data_root="${source_root}",
            data_prefix=dict(img_path="images", seg_map_path="labels"),
            # The box fits GTA5 at 1280×720 and SYNTHIA at 1280×760.
            pipeline=[
                *_load,
                dict(type="RandomWindow", size=(512, 1024), scale=(1280, 760), zoom=(0.8, 1.25)),
                _pack,
            ],
        ),
        target=dict(
            type="CityscapesIdsDataset",
            data_root="${target_root}",
            data_prefix=dict(img_path="leftImg8bit/train"),
            pipeline=[
                *_load,
                dict(type="RandomWindow", size=(512, 1024), scale=(1024, 512), zoom=(1.0, 1.5)),
                _pack,
            ],
        ),
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=4,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="CityscapesIdsDataset",
        data_root="${target_root}",
        data_prefix=dict(img_path="leftImg8bit/val", seg_map_path="gtFine/val"),
        pipeline=test_pipeline,
    ),
)
test_dataloader = val_dataloader
