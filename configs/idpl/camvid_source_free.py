# IDPL with no source data after the warm-up, as when only a trained model is at hand.
_base_ = "./camvid_day2dusk.py"

# With no source loss to hold them, small classes wear away. The last two terms slow that.
model = dict(
    round_jitter=0.25,
    teacher_decay=1,  # the plain mean of all steps, which drifts least
    uda=dict(
        source=dict(phases=["source"]),
        subdomain=dict(weight=0.001),
        anchor=dict(type="AnchorLoss"),
        target_overlap=dict(type="OverlapLoss", domain="target", weight=0.5),
    ),
)
custom_hooks = [
    dict(type="PLDGHook", zooms=(1, 0.75, 1.5)),
    dict(type="SubdomainSplitHook"),
]
train_cfg = dict(round_rates=0.3, one_cycle=True)
