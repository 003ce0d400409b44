#!/usr/bin/env bash
# Usage: slurm_train.sh PARTITION JOB_NAME CONFIG [train.py's options]
# Set GPUS, GPUS_PER_NODE, CPUS_PER_TASK and SRUN_ARGS to shape the job.
set -euo pipefail
config=${3:?usage: $0 PARTITION JOB_NAME CONFIG}
gpus=${GPUS:-4}
per_node=${GPUS_PER_NODE:-$((gpus < 4 ? gpus : 4))}
read -ra extra <<<"${SRUN_ARGS:-}"
exec srun --partition="$1" --job-name="$2" --ntasks="$gpus" --ntasks-per-node="$per_node" \
    --gres="gpu:$per_node" --cpus-per-task="${CPUS_PER_TASK:-8}" --kill-on-bad-exit=1 "${extra[@]}" \
    "${PYTHON:-python}" -u "$(dirname "$0")/train.py" "$config" --launcher slurm "${@:4}"
