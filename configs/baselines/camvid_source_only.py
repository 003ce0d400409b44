# No target data, with IDPL's augmentation, learning rates and number of steps.
_base_ = "../idpl/camvid_day2dusk_plain.py"

model = dict(uda=dict(_delete_=True, source=dict(type="SourceLoss", balance=0.5)))
custom_hooks = []
