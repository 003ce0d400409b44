"""The method as tensors in, tensors out. Nothing here knows MMSegmentation."""

from .confidence import IGNORE, MAX_CLASSES
from .thresholds import DynamicThresholds

__all__ = ["IGNORE", "MAX_CLASSES", "DynamicThresholds"]
