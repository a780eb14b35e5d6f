#!/usr/bin/env bash
# Tests under Slurm. Reads GPUS, GPUS_PER_NODE, CPUS_PER_TASK, GRES and SRUN_ARGS.
source "$(dirname "$0")/_common.sh"
usage $# 4 "PARTITION JOB_NAME CONFIG CHECKPOINT [ARGS]"
slurm "$1" "$2" test "$3" "$4" "${@:5}"
