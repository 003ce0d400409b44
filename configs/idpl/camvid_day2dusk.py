# IDPL on CamVid from day to dusk, with an ImageNet ResNet-18. Runs on a CPU.
_base_ = "./camvid_day2dusk_plain.py"

model = dict(
    uda=dict(subdomain=dict(weight=0.001), entropy=dict(type="IgnoredEntropyLoss", weight=0.05))
)
custom_hooks = [
    dict(type="PLDGHook", rule=dict(gamma=16)),
    # Batches hold as many hard crops as easy ones, so only an even split draws all images alike.
    dict(type="SubdomainSplitHook", easy_share=0.5),
]
