custom_imports = dict(imports="idpl_mmseg")
default_scope = "mmseg"
runner_type = "AdaptationRunner"
randomness = dict(seed=0)
env_cfg = dict(
    cudnn_benchmark=True,
    mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),
)

val_cfg = dict(type="ScoringValLoop")
test_cfg = dict(type="ScoringTestLoop")
val_evaluator = dict(type="ClassIoUMetric")
test_evaluator = dict(type="ClassIoUMetric")
tta_model = dict(type="SegTTAModel")

default_hooks = dict(
    checkpoint=dict(type="StageCheckpointHook", interval=500),
    logger=dict(type="LoggerHook", interval=20, log_metric_by_epoch=False),
    report=dict(type="ReportHook"),
    visualization=dict(type="SegVisualizationHook", interval=1),
)
# The loop hands over means already, so there is nothing left to smooth.
log_processor = dict(by_epoch=False, window_size=1)
visualizer = dict(
    type="SegLocalVisualizer", name="visualizer", vis_backends=[dict(type="LocalVisBackend")]
)
