"""The class table: a CSV with the columns `name` and either `value` or `r,g,b`.

Row order gives the class ids, rows with one name merge, and the name `ignore` means 255.
"""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core import IGNORE, MAX_CLASSES
from ..errors import InputError, some
from .labels import Key

Row = tuple[str, Key]
_COLOUR = ("r", "g", "b")
_ALIASES = {"red": "r", "green": "g", "blue": "b"}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


@dataclass(frozen=True)
class ClassTable:
    """The classes' names, and the class id of each value or colour that masks may hold."""

    classes: tuple[str, ...]
    ids: dict[Key, int]

    @classmethod
    def of(cls, rows: Iterable[Row], origin: object) -> ClassTable:
        names: dict[str, str] = {}
        owners: dict[Key, str] = {}
        for name, key in rows:
            name = names.setdefault(_folded(name), name)  # noqa: PLW2901
            if owners.setdefault(key, name) != name:
                raise InputError(f"{origin}: {key} is both {owners[key]} and {name}. Keep one row.")
        classes = tuple(name for folded, name in names.items() if folded != "ignore")
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise InputError(
                f"{origin}: gives {len(classes)} classes. Use 2 to {MAX_CLASSES}, counting the "
                "background."
            )
        ids = {key: classes.index(n) if n in classes else IGNORE for key, n in owners.items()}
        # With two classes, an unlisted 255 is more likely the foreground than a gap.
        if len(classes) > 2 and any(isinstance(key, int) for key in ids):
            ids.setdefault(IGNORE, IGNORE)
        return cls(classes, ids)

    @classmethod
    def read(cls, path: str | Path) -> ClassTable:
        try:
            text = Path(path).read_text("utf-8-sig")
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from error
        except UnicodeError as error:
            raise InputError(f"{path}: is not UTF-8 text. Save it as CSV UTF-8.") from error
        try:
            return cls.of(_rows(text, path), path)
        except csv.Error as error:
            raise InputError(f"{path}: {error}. Check its quotes, or save it again.") from error

    def with_classes(self, classes: Sequence[str], origin: object) -> ClassTable:
        """The same encoding, with the ids that these names have in `classes`."""
        place = {_folded(name): index for index, name in enumerate(classes)}
        if unknown := [name for name in self.classes if _folded(name) not in place]:
            raise InputError(
                f"{origin}: {some(unknown)} is not among the classes ({some(classes, 20)}). "
                "Use one of those names, or ignore."
            )
        new = dict(enumerate(place[_folded(name)] for name in self.classes))
        return ClassTable(tuple(classes), {k: new.get(i, IGNORE) for k, i in self.ids.items()})

    def colours(self) -> dict[int, tuple[int, int, int]]:
        """The first colour of each class that has one."""
        return {i: key for key, i in reversed(self.ids.items()) if isinstance(key, tuple)}


def _header(cells: list[str]) -> list[str] | None:
    names = [_ALIASES.get(name := cell.strip().casefold(), name) for cell in cells]
    return names if "name" in names and ("value" in names or set(_COLOUR) <= {*names}) else None


def _records(text: str, path: object) -> Iterator[tuple[int, dict[str, str]]]:
    """Each line's number and cells. The header, below any title, settles the separator."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        if header := next(filter(None, map(_header, reader)), None):
            break
    else:
        raise InputError(f"{path}: has no header. Start it with name,value or name,r,g,b.")
    if twice := [name for name in ("name", "value", *_COLOUR) if header.count(name) > 1]:
        raise InputError(f"{path}: has the column {some(twice)} twice. Keep one.")
    for cells in reader:
        where = reader.line_num
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{path}, line {where}: has more cells than the header. Quote names.")
        if any(cell.strip() for cell in cells) and _header(cells) != header:
            yield where, {key: cell.strip() for key, cell in zip(header, cells, strict=False)}


def _whole(cell: str, where: str, low: int, high: int) -> int:
    # `1.000` could be one or a thousand, so three zeros are not taken for decimals.
    match = re.fullmatch(r"([+-]?\d+)(?:[.,]0{1,2})?", cell)
    if not match or not low <= int(match[1]) <= high:
        raise InputError(f"{where}: has {cell!r}. Write a whole number from {low} to {high}.")
    return int(match[1])


def _rows(text: str, path: object) -> Iterator[Row]:
    for line, record in _records(text, path):
        where, name = f"{path}, line {line}", " ".join(record.get("name", "").split())
        has_colour = any(record.get(band) for band in _COLOUR)
        if not name or not (record.get("value") or has_colour):
            raise InputError(f"{where}: needs a name, and a value or a colour. Mend or remove it.")
        if record.get("value"):
            yield name, _whole(record["value"], where, -(2**31), 2**32 - 1)
        if has_colour:
            red, green, blue = (_whole(record.get(band, ""), where, 0, 255) for band in _COLOUR)
            yield name, (red, green, blue)
