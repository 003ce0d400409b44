# SUPERVISED: the rounds train on the target's own labels. This is the ceiling, never a method.
_base_ = "../idpl/gta2cs.py"

train_dataloader = dict(
    dataset=dict(supervised=True, target=dict(data_prefix=dict(seg_map_path="gtFine/train")))
)
model = dict(uda=dict(smoothing=None, entropy=None, subdomain=None))
custom_hooks = []
