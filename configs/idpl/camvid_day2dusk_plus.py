# IDPL+ on CamVid from day to dusk.
_base_ = "./camvid_day2dusk.py"

model = dict(restyle=0.75, uda=dict(mixed=dict(type="ConsistencyLoss", labels="round", mix=True)))
custom_hooks = [
    dict(type="PLDGHook", zooms=(1, 0.75, 1.5), debias=True),
    dict(type="SubdomainSplitHook"),
]
