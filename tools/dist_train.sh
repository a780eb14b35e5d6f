#!/usr/bin/env bash
# Trains on several GPUs. For several machines, set NNODES, NODE_RANK, MASTER_ADDR and PORT.
source "$(dirname "$0")/_common.sh"
usage $# 2 "CONFIG GPUS [ARGS]"
find_python
exec "$PYTHON" -m mpvit_plugins.engine.launch "$2" train "$1" "${@:3}"
