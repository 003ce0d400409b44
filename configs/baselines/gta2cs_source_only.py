# No target data, with IDPL's augmentation and number of steps.
_base_ = "../idpl/gta2cs.py"

model = dict(uda=dict(_delete_=True, source=dict(type="SourceLoss")))
train_cfg = dict(align_share=0)
custom_hooks = []
