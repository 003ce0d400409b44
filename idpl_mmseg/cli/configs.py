"""Copy the shipped configs to a folder."""

import argparse
from pathlib import Path

from ..engine.config import shipped_configs
from ..errors import InputError, some
from ..store.files import write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="DIR")


def run(options: argparse.Namespace) -> None:
    shipped = shipped_configs()
    texts = {
        options.out / path.relative_to(shipped): path.read_text("utf-8")
        for path in shipped.rglob("*.py")
    }
    if edited := [p for p, text in texts.items() if p.exists() and p.read_text("utf-8") != text]:
        raise InputError(f"{some(edited)} would be overwritten. Choose another folder.")
    for path, text in texts.items():
        write_text(path, text)
    print(f"Copied {len(texts)} configs to {options.out}")
