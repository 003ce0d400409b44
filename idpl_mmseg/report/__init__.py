"""From a work dir to `report.html`, and the hook that keeps it fresh."""

from .hook import ReportHook
from .page import write_report

__all__ = ["ReportHook", "write_report"]
