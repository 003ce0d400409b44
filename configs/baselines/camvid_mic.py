# MIC (Hoyer et al., CVPR 2023): DACS, and the teacher's labels from a crop that is mostly hidden.
_base_ = "./camvid_dacs.py"

model = dict(uda=dict(masked=dict(type="ConsistencyLoss", hidden=0.7, block=32)))
