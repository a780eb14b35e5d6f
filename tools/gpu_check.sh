#!/usr/bin/env bash
# Checks a CUDA machine: parity in float32, bf16 and fp16, the CUDA-only bridges, runs under NCCL, and the benchmarks.
source "$(dirname "$0")/_common.sh"
install dev
cd "$ROOT"
"$PYTHON" -c 'import sys, torch; torch.cuda.is_available() or sys.exit("Error: PyTorch sees no GPU.")'
"$PYTHON" -m mpvit_plugins doctor
status=0
"$PYTHON" -m pytest -n auto --maxprocesses 6 -m "gpu and not slow" "$@" || status=$?
"$PYTHON" -m tests.benchmarks --device cuda --bf16
exit $status
