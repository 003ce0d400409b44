# SUPERVISED: the rounds train on the target's own labels. This is the ceiling, never a method.
_base_ = "../idpl/camvid_day2dusk_plain.py"

train_dataloader = dict(
    dataset=dict(supervised=True, target=dict(data_prefix=dict(seg_map_path="dusk/labels")))
)
model = dict(uda=dict(subdomain=None))
custom_hooks = []
