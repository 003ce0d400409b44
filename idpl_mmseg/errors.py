"""The one error that is the user's to mend, and checks that raise it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real


class InputError(ValueError):
    """A bad file or setting. The message names it, the cause and the remedy."""


def check_number(name: str, value: object, low: float = 0, high: float = math.inf) -> None:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} is {value!r}. Give a number from {low} to {high}.")


def check_numbers(name: str, values: object, low: float, high: float) -> None:
    if not isinstance(values, list | tuple):
        raise InputError(f"{name} is {values!r}. Give a list of numbers from {low} to {high}.")
    for value in values:
        check_number(name, value, low, high)


def check_count(name: str, value: object, least: int = 0) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number, {least} or more.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Choose from {', '.join(choices)}.")


def some(items: Iterable[object], most: int = 5) -> str:
    """List the first few items, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
