#!/usr/bin/env bash
# Trains under Slurm. Reads GPUS, GPUS_PER_NODE, CPUS_PER_TASK, GRES and SRUN_ARGS.
source "$(dirname "$0")/_common.sh"
usage $# 4 "PARTITION JOB_NAME CONFIG WORK_DIR [ARGS]"
slurm "$1" "$2" train "$3" --work-dir="$4" "${@:5}"
