"""Imported by a run, this signals that run's own process group at a moment that $STRIKE names."""

import itertools
import os

from idpl_mmseg.cli import main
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


def train(strike, output, *arguments):
    """For a forked process, which has no imports to wait for."""
    os.setpgid(0, 0)
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    arm(*strike)
    raise SystemExit(main(["train", *map(str, arguments)]))


if "STRIKE" in os.environ and os.getenv("STRIKE_RANK") in {None, os.getenv("RANK")}:
    arm(*os.environ["STRIKE"].split())
