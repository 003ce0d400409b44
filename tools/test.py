#!/usr/bin/env python
"""The same as `idpl-mmseg test`."""

import sys

from idpl_mmseg.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
