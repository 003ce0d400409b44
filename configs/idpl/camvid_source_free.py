# Adapting with no source data after the warm-up, as when only a trained model is at hand.
_base_ = "./camvid_day2dusk_plain.py"

# With no source loss to hold them, small classes wear away. The last two terms slow that, and the
# run ends after one round.
model = dict(
    round_jitter=0.25,
    teacher_decay=1,  # the plain mean of all steps, which drifts least
    uda=dict(
        source=dict(phases=["source"]),
        subdomain=None,
        anchor=dict(type="AnchorLoss"),
        target_overlap=dict(type="OverlapLoss", domain="target", weight=0.5),
    ),
)
custom_hooks = [dict(type="PLDGHook", zooms=(1, 0.75, 1.5), exposures=(0.5, 2))]
train_cfg = dict(rounds=1, round_rates=0.3)
