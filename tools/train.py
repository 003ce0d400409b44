#!/usr/bin/env python
"""The same as `idpl-mmseg train`."""

import sys

from idpl_mmseg.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
