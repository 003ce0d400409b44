# Retinal vessels from STARE to CHASE_DB1, each with `images` and `labels` as downloaded.
# CHASE's children 01 to 07 are the unlabelled target, and 08 to 14 give the score.
data_root = "data/retina"

_retina = dict(
    type="FolderDataset",
    data_root="${data_root}",
    encoding=[(0, 0), (255, 1)],
    metainfo=dict(
        classes=("background", "vessel"),
        hard_classes=("vessel",),
        palette=[[0, 0, 0], [255, 255, 255]],
    ),
)
_scale = (700, 700)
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

train_dataloader = dict(
    batch_size=4,
    dataset=dict(
        type="DomainPair",
        source=dict(
            **_retina,
            data_prefix=dict(img_path="stare/images", seg_map_path="stare/labels"),
            pipeline=_train_pipeline,
        ),
        target=dict(
            **_retina,
            data_prefix=dict(img_path="chase/images"),
            indices=[*range(14)],
            pipeline=_train_pipeline,
        ),
    ),
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        **_retina,
        data_prefix=dict(img_path="chase/images", seg_map_path="chase/labels"),
        indices=[*range(14, 28)],
        pipeline=test_pipeline,
    ),
)
test_dataloader = val_dataloader
