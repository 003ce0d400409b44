# DACS (Tranheden et al., WACV 2021): an averaged teacher labels each crop, and source classes are
# pasted on it.
_base_ = "./gta2cs_fixed.py"

model = dict(uda=dict(pseudo=None, mixed=dict(type="ConsistencyLoss", mix=True)))
custom_hooks = []
