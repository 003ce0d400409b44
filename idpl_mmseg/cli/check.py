"""Read all of a config's data, print the class frequencies, and list every problem."""

import argparse

from ..engine.console import table
from ..scaffold import check
from .options import add_config_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)


def run(options: argparse.Namespace) -> int:
    found = check(options.config, options.cfg_options)
    print(", ".join(f"{count} {name} images" for name, count in found.images.items()))
    if found.pixels:
        shares = [[f"{n / max(p.sum(), 1):.2%}" for n in p] for p in found.pixels.values()]
        print(
            f"\n{table([('class', *found.pixels), *zip(found.classes, *shares, strict=False)])}\n"
        )
    print(*found.problems, f"Problems: {len(found.problems) or 'none'}", sep="\n")
    return bool(found.problems)
