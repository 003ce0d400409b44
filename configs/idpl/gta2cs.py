# IDPL from GTA5 to Cityscapes, with DeepLabV2 on ResNet-101.
_base_ = [
    "../_base_/models/deeplabv2_r101.py",
    "../_base_/datasets/gta2cs.py",
    "../_base_/schedules/iast.py",
    "../_base_/runtime.py",
]

model = dict(
    jitter=0.2,
    teacher_decay=0.999,  # for the recipes that add a teacher
    uda=dict(
        source=dict(type="SourceLoss"),
        output_space=dict(
            type="DomainAdversarialLoss",
            weight=0.05,
            criterion="least_squares",
            discriminator=dict(type="OutputDiscriminator"),
        ),
        pseudo=dict(type="PseudoLabelLoss"),
        # IAST quotes 0.1 and 3.0, and also averages over the 19 classes.
        smoothing=dict(type="KeptSmoothingLoss", weight=0.00526),
        entropy=dict(type="IgnoredEntropyLoss", weight=0.158),
        subdomain=dict(
            type="SubdomainAdversarialLoss",
            weight=0.001,
            discriminator=dict(type="SelfAttentionDiscriminator"),
        ),
    ),
)
custom_hooks = [
    dict(type="PLDGHook", rule=dict(alpha=(0.2, 0.25, 0.3), beta=0.9, gamma=8, ceiling=0.9)),
    dict(type="SubdomainSplitHook", easy_share=0.67),
]
