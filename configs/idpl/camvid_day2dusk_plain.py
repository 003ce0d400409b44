# IDPL on CamVid from day to dusk, with an ImageNet ResNet-18 and IntraDA's share of easy images.
# The other CamVid recipes and the baselines build on this one.
_base_ = [
    "../_base_/models/fpn_r18.py",
    "../_base_/datasets/camvid_day2dusk.py",
    "../_base_/schedules/light.py",
    "../_base_/runtime.py",
]

model = dict(
    decode_head=dict(num_classes=11),
    jitter=0.5,
    uda=dict(
        source=dict(type="SourceLoss", balance=0.5),
        pseudo=dict(type="PseudoLabelLoss"),
        subdomain=dict(
            type="SubdomainAdversarialLoss",
            weight=0.01,
            discriminator=dict(type="SelfAttentionDiscriminator"),
        ),
    ),
)
# With IAST's gamma of 8, most of the labels kept for rare classes are wrong.
custom_hooks = [dict(type="PLDGHook", rule=dict(gamma=32)), dict(type="SubdomainSplitHook")]
