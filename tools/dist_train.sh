#!/usr/bin/env bash
# Usage: dist_train.sh CONFIG PROCESSES [train.py's options]
# On several nodes, set NNODES, NODE_RANK, MASTER_ADDR and PORT.
set -euo pipefail
exec bash "$(dirname "$0")/torchrun.sh" "${2:?usage: $0 CONFIG PROCESSES}" train.py "$1" "${@:3}"
