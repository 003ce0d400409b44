# Minutes on a CPU.
train_cfg = dict(
    type="AdaptationLoop", warmup_iters=900, rounds=3, round_iters=100, round_rates=0.8
)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.01, fused=True),
    paramwise_cfg=dict(custom_keys={"backbone.": dict(lr_mult=0.2)}),
)
