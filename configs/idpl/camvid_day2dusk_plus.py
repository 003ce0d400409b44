# IDPL+ on CamVid from day to dusk.
_base_ = "./camvid_day2dusk_plain.py"

model = dict(
    restyle=0.75,
    round_jitter=0.25,  # restyling has shown the target's tones, so fewer need guessing
    uda=dict(
        subdomain=dict(weight=0.001),
        mixed=dict(type="ConsistencyLoss", mix=True, rebalance=0.5),
        source_overlap=dict(type="OverlapLoss"),
        target_overlap=dict(type="OverlapLoss", domain="target", weight=0.5),
    ),
)
custom_hooks = [
    dict(type="PLDGHook", rule=dict(gamma=32), zooms=(1, 0.75, 1.5)),
    dict(type="SubdomainSplitHook"),
]
train_dataloader = dict(dataset=dict(rare_classes=0.03))
train_cfg = dict(one_cycle=True)
