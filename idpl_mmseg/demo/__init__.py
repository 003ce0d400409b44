"""The whole method on rendered street scenes, in about two minutes and with no download."""

from .run import run_demo

__all__ = ["run_demo"]
