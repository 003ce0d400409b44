"""Unsupervised domain adaptation for MMSegmentation. Importing this registers every part."""

from . import compat  # isort: skip  (mmseg.models cannot be imported before it)
from .engine import AdaptationLoop, PLDGHook, SubdomainSplitHook
from .errors import InputError
from .models import SelfAttentionDiscriminator, UDASegmentor

__version__ = "0.1.0"
__all__ = [
    "AdaptationLoop",
    "InputError",
    "PLDGHook",
    "SelfAttentionDiscriminator",
    "SubdomainSplitHook",
    "UDASegmentor",
    "compat",
]
