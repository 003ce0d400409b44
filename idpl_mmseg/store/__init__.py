"""Every file format of a work dir. Nothing else knows these paths."""

from .checkpoints import Checkpoints
from .rounds import RoundStore
from .work_dir import WorkDir

__all__ = ["Checkpoints", "RoundStore", "WorkDir"]
