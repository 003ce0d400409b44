# IDPL+ on CamVid from day to dusk. A frozen DINOv2-S helps to label, and the model stays ResNet-18.
_base_ = "./camvid_day2dusk_plus.py"

# The averaged teacher does not see the guide, so its labels would be worse than the round's.
model = dict(uda=dict(mixed=None, target_overlap=dict(weight=1.5)))
custom_hooks = [
    dict(type="PLDGHook", rule=dict(gamma=32, ceiling=0.7), debias=True, guide=dict()),
    dict(type="SubdomainSplitHook"),
]
# A second round would add the guide's evidence to a model that has learned it already.
train_cfg = dict(rounds=1, round_iters=300)
