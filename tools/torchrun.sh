#!/usr/bin/env bash
# What dist_train.sh and dist_test.sh share. Usage: torchrun.sh PROCESSES TOOL [its arguments]
set -euo pipefail
exec "${PYTHON:-python}" -m torch.distributed.run \
    --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" --nproc-per-node="$1" \
    --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
    "$(dirname "$0")/$2" --launcher pytorch "${@:3}"
