# IAST (Mei et al., ECCV 2020): dynamic thresholds from a cold start, and its two regularisers.
_base_ = "../idpl/gta2cs.py"

model = dict(uda=dict(subdomain=None))
custom_hooks = [dict(type="PLDGHook", rule=dict(ceiling=0.999, settle=0))]
