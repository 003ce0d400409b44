"""Unsupervised domain adaptation for MMSegmentation. Importing this registers every part."""

from . import compat  # isort: skip  (mmseg.models cannot be imported before it)
from .deploy import Predictor, export, predict
from .engine import AdaptationLoop, PLDGHook, SubdomainSplitHook, evaluate, train
from .errors import InputError
from .models import SelfAttentionDiscriminator, UDASegmentor
from .report import write_report
from .scaffold import check, init

__version__ = "0.1.0"
__all__ = [
    "AdaptationLoop",
    "InputError",
    "PLDGHook",
    "Predictor",
    "SelfAttentionDiscriminator",
    "SubdomainSplitHook",
    "UDASegmentor",
    "check",
    "compat",
    "evaluate",
    "export",
    "init",
    "predict",
    "train",
    "write_report",
]
