# IDPL on retinal vessels from STARE to CHASE_DB1, with an ImageNet ResNet-18. Runs on a CPU.
_base_ = [
    "../_base_/models/fpn_r18.py",
    "../_base_/datasets/stare2chase.py",
    "../_base_/schedules/light.py",
    "../_base_/runtime.py",
]

model = dict(
    decode_head=dict(num_classes=2),
    jitter=0.5,
    uda=dict(
        source=dict(type="SourceLoss", balance=0.5),
        pseudo=dict(type="PseudoLabelLoss"),
        entropy=dict(type="IgnoredEntropyLoss", weight=0.05),
        subdomain=dict(
            type="SubdomainAdversarialLoss",
            weight=0.001,
            discriminator=dict(type="SelfAttentionDiscriminator"),
        ),
    ),
)
custom_hooks = [
    dict(type="PLDGHook", rule=dict(gamma=16)),
    dict(type="SubdomainSplitHook", easy_share=0.5),
]
