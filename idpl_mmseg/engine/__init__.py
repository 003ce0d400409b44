"""Running a method: the loop, the hooks that start each round, and checkpoints."""

from .checkpointing import StageCheckpointHook
from .labelling import PLDGHook
from .loop import AdaptationLoop
from .runner import AdaptationRunner
from .runs import evaluate, train
from .scoring import ScoringTestLoop, ScoringValLoop
from .split import SubdomainSplitHook
from .statistics import TargetStatisticsHook

__all__ = [
    "AdaptationLoop",
    "AdaptationRunner",
    "PLDGHook",
    "ScoringTestLoop",
    "ScoringValLoop",
    "StageCheckpointHook",
    "SubdomainSplitHook",
    "TargetStatisticsHook",
    "evaluate",
    "train",
]
