"""Working through many files, on threads and in batches, with few of them in memory at once."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched, count, groupby, takewhile
from math import prod


def usable_cores() -> int:
    """Those that a scheduler or container has left to this process."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads[T, R](
    work: Callable[[T], R], items: Iterable[T], threads: int | None = None
) -> Iterator[R]:
    """`map`, at most `threads` items ahead of its consumer. Image decoders release the GIL."""
    threads = threads or min(8, usable_cores())
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def ahead[T](batches: Iterator[tuple[T, ...]]) -> Iterator[tuple[T, ...]]:
    """The same batches, each made on a thread while the one before it is in use."""
    return takewhile(bool, in_threads(lambda _: next(batches, ()), count(), 1))


def stackable[T](
    images: Iterable[T], sizes: Callable[[T], list[tuple[int, ...]]], most: int, pixels: int
) -> Iterator[tuple[T, ...]]:
    """Runs of images with the same `sizes`: `most` of them, or as many as fit in `pixels`."""
    for shared, run in groupby(images, sizes):
        yield from batched(run, max(1, min(most, pixels // max(map(prod, shared)))))
