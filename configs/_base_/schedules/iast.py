# The schedule of IAST (Mei et al., ECCV 2020), for GTA5's 24,966 images: 8 epochs on the source at
# 1e-4, 4 epochs of output-space alignment at 2e-5, then rounds at 3e-5, 2.5e-5 and 2e-5.
train_cfg = dict(
    type="AdaptationLoop",
    warmup_iters=49932,
    align_share=0.5,
    align_rate=0.2,
    rounds=3,
    round_iters=6200,
    round_rates=(0.3, 0.25, 0.2),
    ramp=0,
    crops_per_pass=2,  # meant for 12 GB; raise it on a larger GPU
)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=0, fused=True),
    paramwise_cfg=dict(custom_keys={"backbone.": dict(lr_mult=0.1)}),
    clip_grad=dict(max_norm=35),
)
