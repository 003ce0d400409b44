# IAST (Mei et al., ECCV 2020): dynamic thresholds from a cold start, and its two regularisers.
_base_ = "./camvid_fixed.py"

# IAST quotes 0.1 and 3.0, and also averages over the classes.
model = dict(
    uda=dict(
        smoothing=dict(type="KeptSmoothingLoss", weight=0.1 / 11),
        entropy=dict(type="IgnoredEntropyLoss", weight=3.0 / 11),
    )
)
custom_hooks = [dict(type="PLDGHook", rule=dict(ceiling=0.999, settle=0))]
