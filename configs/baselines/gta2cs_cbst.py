# CBST (Zou et al., ECCV 2018): one threshold per class, a quantile over the whole target.
_base_ = "./gta2cs_fixed.py"

custom_hooks = [dict(type="PLDGHook", rule=dict(type="GlobalRule", share=(0.2, 0.25, 0.3)))]
