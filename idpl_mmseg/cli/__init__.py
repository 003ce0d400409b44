"""The `idpl-mmseg` command. Each module here parses, calls and prints for one sub-command."""

import argparse
import atexit
import gc
import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from ..errors import InputError
from . import check, configs, data, demo, export, init, predict, report, test, train

COMMANDS = (demo, init, check, train, test, predict, export, report, data, configs)

# Spares what is imported a scan at exit, and at the collection that each MMEngine dataset asks for.
gc.freeze()


@atexit.register
def _unfreeze_for_triton() -> None:
    """Its bindings print pages about leaks, unless everything that holds them is collected."""
    if "triton" in sys.modules:
        gc.unfreeze()


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="idpl-mmseg", description="Unsupervised domain adaptation for MMSegmentation."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings():
            # Upstream's advice on its own defaults, which a user of this command cannot act on.
            warnings.filterwarnings("ignore", module=r"(mmseg|mmcv|mmengine)\.")
            return options.run(options) or 0
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
