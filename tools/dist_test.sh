#!/usr/bin/env bash
# Tests on several GPUs. For several machines, set NNODES, NODE_RANK, MASTER_ADDR and PORT.
source "$(dirname "$0")/_common.sh"
usage $# 3 "CONFIG CHECKPOINT GPUS [ARGS]"
find_python
exec "$PYTHON" -m mpvit_plugins.engine.launch "$3" test "$1" "$2" "${@:4}"
