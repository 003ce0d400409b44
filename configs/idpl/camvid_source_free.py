# IDPL with no source data after the warm-up, as when only a trained model is at hand.
_base_ = "./camvid_day2dusk.py"

model = dict(uda=dict(source=dict(phases=["source"]), anchor=dict(type="AnchorLoss")))
custom_hooks = [dict(type="PLDGHook", zooms=(1, 0.75, 1.5)), dict(type="SubdomainSplitHook")]
train_cfg = dict(round_rates=0.3)
