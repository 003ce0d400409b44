# Self-training on the pixels whose confidence reaches one fixed threshold.
_base_ = "../idpl/camvid_day2dusk_plain.py"

model = dict(uda=dict(subdomain=None))
custom_hooks = [dict(type="PLDGHook", rule=dict(type="FixedRule", threshold=0.9))]
