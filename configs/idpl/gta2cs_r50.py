# Another backbone. Its ImageNet weights and all channel counts follow.
_base_ = "./gta2cs.py"

model = dict(backbone=dict(depth=50))
