# IDPL+ on CamVid from day to dusk.
_base_ = "./camvid_day2dusk.py"

model = dict(restyle=0.75, uda=dict(mixed=dict(type="ConsistencyLoss", mix=True)))
custom_hooks = [
    dict(type="PLDGHook", rule=dict(gamma=32), zooms=(1, 0.75, 1.5)),
    dict(type="SubdomainSplitHook"),
]
