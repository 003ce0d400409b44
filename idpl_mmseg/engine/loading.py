"""Worker processes that live for one pass, so that none can hold a stale label or split."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cv2
from torch.utils.data import DataLoader, Dataset

from ..errors import InputError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass
class _Reporting(Dataset[Any]):
    """Returns the user's errors, which torch would bury in a worker's traceback."""

    fetch: Callable[[int], Any]

    def __getitem__(self, index: int) -> Any:
        try:
            return self.fetch(index)
        except InputError as error:
            return error


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)
    # Terminals and schedulers signal every process, and the main one needs time to save.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _unchanged(item: Any) -> Any:
    return item


def _raising(item: Any) -> Any:
    if isinstance(item, InputError):
        raise item
    return item


@contextmanager
def loading(
    fetch: Callable[[int], Any], indices: Sequence[int], **options: Any
) -> Iterator[Iterator[Any]]:
    """Iterate over `fetch(index)` in order. `options` are the DataLoader's."""
    loader = DataLoader(
        _Reporting(fetch),
        batch_size=None,
        sampler=indices,
        collate_fn=_unchanged,
        worker_init_fn=_start_worker,
        **options,
    )
    items = iter(loader)
    try:
        yield map(_raising, items)
    finally:
        if loader.num_workers:
            items._shutdown_workers()  # type: ignore[attr-defined]
