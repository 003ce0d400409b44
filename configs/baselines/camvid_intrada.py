# IntraDA (Pan et al., CVPR 2020): images ranked by entropy, unfiltered labels on the easy ones, and
# a discriminator on self-information.
_base_ = "./camvid_fixed.py"

model = dict(
    uda=dict(
        pseudo=dict(easy_only=True),
        entropy_maps=dict(
            type="SubdomainAdversarialLoss",
            weight=0.001,
            discriminator=dict(type="OutputDiscriminator", reads="self_information"),
        ),
    )
)
optim_wrapper = dict(
    paramwise_cfg=dict(custom_keys={"uda.entropy_maps.": dict(lr=1e-4, betas=(0.9, 0.99))})
)
custom_hooks = [
    dict(type="PLDGHook", rule=dict(type="FixedRule", threshold=0)),
    dict(type="SubdomainSplitHook", score=dict(type="EntropyScore")),
]
