#!/usr/bin/env bash
# Draws a dataset of shapes, trains a small Mask R-CNN on it from scratch, scores it and draws its predictions.
# Arguments go to the training and the test; CONFIG names another model.
source "$(dirname "$0")/_common.sh"
install det
CONFIG=${CONFIG:-$ROOT/configs/mpvit/quickstart.py}
mkdir -p work_dirs
WORK=$(mktemp -d "work_dirs/quickstart-$(date +%Y%m%d-%H%M%S)-XXX")
export PYTHON

"$PYTHON" -m mpvit_plugins.integrations.det.shapes "$WORK/data"
"$ROOT/tools/dist_train.sh" "$CONFIG" 1 --data-root "$WORK/data" --work-dir "$WORK" "$@"
"$PYTHON" -m mpvit_plugins test "$CONFIG" "$(cat "$WORK/last_checkpoint")" --data-root "$WORK/data" --work-dir "$WORK" \
    --show-dir "$WORK/predictions" "$@"

echo
echo "Scores on images that the model has not seen:"
grep '_mAP"' "$WORK/metrics.json"
echo "Pictures of its predictions: $WORK/predictions"
