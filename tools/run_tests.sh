#!/usr/bin/env bash
# Installs what the tests need, then lints, checks types and tests. Arguments go to pytest.
source "$(dirname "$0")/_common.sh"
install dev
cd "$ROOT"
"$PYTHON" -m ruff check .
"$PYTHON" -m ruff format --check .
"$PYTHON" -m mypy
OMP_NUM_THREADS=1 "$PYTHON" -m pytest -n auto --maxprocesses 4 --dist loadfile "$@"
