# Sourced by the other scripts.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)

# usage COUNT MINIMUM TEXT
usage() {
    if (($1 < $2)); then
        echo "Usage: $0 $3" >&2
        exit 2
    fi
}

# Sets PYTHON, unless the user has: the active environment if it has this package, or else the checkout's .venv.
find_python() {
    local has_package='import importlib.util, sys; sys.exit(not importlib.util.find_spec("mpvit_plugins"))'
    if [[ -n ${PYTHON:-} ]]; then
        return
    elif [[ -x $ROOT/.venv/bin/python ]] && ! python -I -c "$has_package" 2>/dev/null; then
        PYTHON=$ROOT/.venv/bin/python
    else
        PYTHON=python
    fi
}

# install EXTRA: sets PYTHON to the checkout's .venv, with that extra installed. A PYTHON of the user's is used as it is.
install() {
    if [[ -n ${PYTHON:-} ]]; then
        export PYTHONPATH=$ROOT${PYTHONPATH:+:$PYTHONPATH}
        return
    fi
    export PYTHON=$ROOT/.venv/bin/python
    local stamp=$ROOT/.venv/installed-$1.toml
    if ! cmp -s "$ROOT/pyproject.toml" "$stamp"; then
        local version
        version=$(<"$ROOT/.python-version")
        # The fallback runs outside the checkout, where pyenv gives the user's own version.
        [[ -x $ROOT/.venv/bin/pip ]] || (cd "$ROOT" && "python$version" -m venv .venv 2>/dev/null) ||
            (cd / && python3 -m venv "$ROOT/.venv")
        if ! (cd "$ROOT" && "$PYTHON" -m pip install -e ".[$1]"); then
            echo "Error: pip failed on $("$PYTHON" --version). If a package has no build for it," \
                "install Python $version and delete $ROOT/.venv." >&2
            exit 1
        fi
        cp "$ROOT/pyproject.toml" "$stamp"
    fi
}

# slurm PARTITION JOB_NAME ARGUMENTS...
slurm() {
    local gpus=${GPUS:-8} extra
    local per_node=${GPUS_PER_NODE:-$((gpus < 8 ? gpus : 8))}
    read -ra extra <<<"${SRUN_ARGS:-}"
    find_python
    exec srun --partition="$1" --job-name="$2" --gres="${GRES:-gpu:$per_node}" --ntasks="$gpus" \
        --ntasks-per-node="$per_node" --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 ${extra[@]+"${extra[@]}"} \
        "$PYTHON" -u -m mpvit_plugins "${@:3}" --launcher slurm
}
