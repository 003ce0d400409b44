# The fixed threshold, with guided IDPL+'s guide and its single round.
_base_ = "./camvid_fixed.py"

custom_hooks = [dict(type="PLDGHook", rule=dict(type="FixedRule", threshold=0.9), guide=dict())]
train_cfg = dict(rounds=1, round_iters=300)
