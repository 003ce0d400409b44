#!/usr/bin/env bash
# Usage: dist_test.sh CONFIG CHECKPOINT PROCESSES [test.py's options]
set -euo pipefail
processes=${3:?usage: $0 CONFIG CHECKPOINT PROCESSES}
exec bash "$(dirname "$0")/torchrun.sh" "$processes" test.py "$1" "$2" "${@:4}"
