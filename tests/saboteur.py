"""Imported by a run, this signals that run's own process group at a moment that $STRIKE names."""

import itertools
import os

from idpl_mmseg.engine import AdaptationLoop
from idpl_mmseg.store import RoundStore, WorkDir, checkpoints

MOMENTS = {
    "step": (AdaptationLoop, "step"),
    "labels": (RoundStore, "write_labels"),
    "scores": (WorkDir, "record_scores"),
    "checkpoint": (checkpoints.torch, "save"),  # the file is open, and not yet in its place
}


def arm(moment, call, number):
    owner, name = MOMENTS[moment]
    original, calls = getattr(owner, name), itertools.count(1)

    def striking(*arguments, **options):
        if next(calls) == int(call):
            os.killpg(os.getpid(), int(number))
        return original(*arguments, **options)

    setattr(owner, name, striking)


if "STRIKE" in os.environ and os.getenv("STRIKE_RANK") in {None, os.getenv("RANK")}:
    arm(*os.environ["STRIKE"].split())
