#!/usr/bin/env bash
# Writes a leaderboard submission on several GPUs. For several machines, set NNODES, NODE_RANK, MASTER_ADDR and PORT.
source "$(dirname "$0")/_common.sh"
usage $# 3 "CONFIG CHECKPOINT GPUS --out FILE.zip [ARGS]"
find_python
exec "$PYTHON" -m mpvit_plugins.engine.launch "$3" submit "$1" "$2" "${@:4}"
