# IDPL from SYNTHIA (RAND-CITYSCAPES) to Cityscapes. mIoU is over 16 classes, mIoU13 over 13.
_base_ = "./gta2cs.py"

source_root = "data/synthia"
train_dataloader = dict(
    dataset=dict(
        source=dict(
            type="SynthiaDataset", data_prefix=dict(img_path="RGB", seg_map_path="GT/LABELS")
        )
    )
)
model = dict(uda=dict(output_space=dict(weight=0.001)))
train_cfg = dict(warmup_iters=18800)  # the same epochs, of 9,400 images

_absent = ["terrain", "truck", "train"]
val_evaluator = dict(without=dict(mIoU=_absent, mIoU13=[*_absent, "wall", "fence", "pole"]))
test_evaluator = val_evaluator
