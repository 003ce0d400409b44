"""Taking a trained model away: predicting with it, and exporting it."""

from .export import export
from .folders import Outcome, predict
from .predictor import Predictor, Segmentation

__all__ = ["Outcome", "Predictor", "Segmentation", "export", "predict"]
