"""Finding the images in a folder, and the mask of each."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, some

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".ppm", ".pgm", ".bmp", ".webp", ".gif")
_SEPARATOR = re.compile(r"[._\- ]+")

Words = tuple[str, ...]


def list_files(folder: str | Path) -> list[str]:
    """The sorted relative paths of all images below `folder`, leaving out hidden ones."""
    if not os.path.isdir(folder):
        raise InputError(f"{folder}: no such folder. Check the path.")
    found = []
    for parent, folders, files in Path(folder).walk(follow_symlinks=False):
        folders[:] = [name for name in folders if name[0] != "." and name != "__MACOSX"]
        prefix = "" if parent == Path(folder) else f"{parent.relative_to(folder).as_posix()}/"
        for name in (name for name in files if name[0] != "."):
            if name.lower().endswith(SUFFIXES):
                found.append(prefix + name)
            elif (parent / name).is_dir() and not parent.resolve().is_relative_to(
                (parent / name).resolve()
            ):
                found += [f"{prefix}{name}/{file}" for file in list_files(parent / name)]
    return sorted(found)


def stem(file: str) -> str:
    """A relative path without its suffix: the name that an image's outputs go by."""
    return file.rpartition(".")[0]


def ends_with(file: str, suffix: str) -> bool:
    """Whether a file ends in `suffix`, which may leave the extension out."""
    return any(name.casefold().endswith(suffix.casefold()) for name in (file, stem(file)))


def check_distinct(folder: str | Path, files: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for file in files:
        if (other := seen.setdefault(stem(file), file)) != file:
            raise InputError(
                f"{Path(folder, other)} and {file} differ only in their extension, so their "
                "outputs would have one name. Rename or remove one."
            )


class _Name(NamedTuple):
    file: str
    folder: str
    words: Words

    @classmethod
    def of(cls, file: str) -> _Name:
        folder, _, base = unicodedata.normalize("NFC", stem(file)).casefold().rpartition("/")
        return cls(file, folder, tuple(_SEPARATOR.split(base)))


def _trimmings(names: list[_Name]) -> list[Callable[[Words], Words]]:
    """Ways to cut words like `img` or `leftImg8bit`, which all names share, from either end."""

    def shared(place: int) -> bool:
        words = {name.words[place] if len(name.words) > 1 else "0" for name in names}
        return len(words) == 1 and not words.pop().isdigit()

    starts, stops = ([0, 1] if shared(0) else [0]), ([None, -1] if shared(-1) else [None])
    return [
        lambda words, cut=slice(start, stop): words[cut]  # type: ignore[misc]
        for start, stop in product(starts, stops)
    ]


def _candidates(
    images: dict[_Name, Words], masks: dict[_Name, Words], by_folder: bool
) -> dict[str, dict[str, Words]]:
    """For each image, the masks whose name starts with its own, and the words that follow."""
    owners: dict[tuple[str, Words], list[str]] = defaultdict(list)
    for image, words in images.items():
        owners[image.folder * by_folder, words].append(image.file)
    found: dict[str, dict[str, Words]] = defaultdict(dict)
    for mask, words in masks.items():
        for length in range(len(words), 0, -1):
            if files := owners.get((mask.folder * by_folder, words[:length])):
                if len(files) == 1:
                    found[files[0]][mask.file] = words[length:]
                break
    # `a_2_mask` belongs to a missing image `a_2`, not to `a`, unless all masks are named so.
    endings = Counter(ending for options in found.values() for ending in options.values())
    stray = {e for e, count in endings.items() if e and e[0].isdigit() and count < len(images)}
    kept = {i: {m: e for m, e in options.items() if e not in stray} for i, options in found.items()}
    return {image: options for image, options in kept.items() if options}


def pair(images: list[str], masks: list[str], folder: str | Path) -> dict[str, str]:
    """Map each image that has a mask to it. `folder` holds the masks, and is named in errors.

    Names match whatever their case and extension, and a mask's may go on (`im1.ah`, `im1_gt`).
    """
    image_names, mask_names = [*map(_Name.of, images)], [*map(_Name.of, masks)]
    best: dict[str, dict[str, Words]] = {}
    for by_folder, trim_image, trim_mask in product(
        (True, False), _trimmings(image_names), _trimmings(mask_names)
    ):
        found = _candidates(
            {name: trim_image(name.words) for name in image_names},
            {name: trim_mask(name.words) for name in mask_names},
            by_folder,
        )
        best = max(best, found, key=len)
        if len(best) == len(images):
            break
    for image, options in best.items():
        if len(options) > 1:
            ending = max(options)[len(os.path.commonprefix([*options])) :]  # noqa: RUF071
            raise InputError(
                f"{folder}: {image} fits several masks: {some(options)}. Say how the right ones "
                f"end, such as --label-suffix {ending} (seg_map_suffix in a config)."
            )
    return {image: next(iter(options)) for image, options in best.items()}


class Pairs(NamedTuple):
    """Each image's path, in order, with its mask's if it has one; and the masks left over."""

    masks: dict[str, str | None]
    spare_masks: list[str]


def find_pairs(
    images: str | Path, labels: str | Path | None, img_suffix: str = "", seg_map_suffix: str = ""
) -> Pairs:
    files = [file for file in list_files(images) if ends_with(file, img_suffix)]
    masks: list[str] = []
    if labels is not None:
        masks = [file for file in list_files(labels) if ends_with(file, seg_map_suffix)]
        image_root, mask_root = Path(images).resolve(), Path(labels).resolve()
        if image_root == mask_root and not seg_map_suffix:
            raise InputError(
                f"{images} holds both images and masks. Say how the masks' names end, "
                "with --label-suffix (seg_map_suffix in a config)."
            )
        if mask_root.is_relative_to(image_root):
            taken = {(mask_root / mask).relative_to(image_root).as_posix() for mask in masks}
            files = [file for file in files if file not in taken]
    if not files:
        wanted = img_suffix or ", ".join(SUFFIXES)
        raise InputError(f"{images}: holds no image ending in {wanted}. Check the path.")
    check_distinct(images, files)
    paired = pair(files, masks, labels) if labels is not None and masks else {}
    paths = {mask: os.path.join(str(labels), mask) for mask in masks}
    return Pairs(
        {os.path.join(images, file): paths.get(paired.get(file, "")) for file in files},
        [paths[mask] for mask in sorted(set(masks) - set(paired.values()))],
    )
