"""Scores where there are labels, and signs of health where there are none."""

from .metric import ClassIoUMetric

__all__ = ["ClassIoUMetric"]
