"""Writing a config for a user's folders, and checking the data that a config names."""

from .check import check
from .init import init

__all__ = ["check", "init"]
