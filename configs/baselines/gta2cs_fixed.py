# Self-training on the pixels whose confidence reaches one fixed threshold.
_base_ = "../idpl/gta2cs.py"

model = dict(uda=dict(smoothing=None, entropy=None, subdomain=None))
custom_hooks = [dict(type="PLDGHook", rule=dict(type="FixedRule", threshold=0.9))]
