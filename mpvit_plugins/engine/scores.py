"""Leaves the latest scores in the work folder."""

import json
import math
from numbers import Real
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook

from ..atomic import replacing


class MetricsFileHook(Hook):
    @master_only
    def after_val_epoch(self, runner: Any, metrics: dict[str, Any] | None = None) -> None:
        values = {key: value.tolist() if hasattr(value, "tolist") else value for key, value in (metrics or {}).items()}
        # JSON has no NaN.
        scores = {key: None if isinstance(v, Real) and not math.isfinite(v) else v for key, v in values.items()}
        with replacing(Path(runner.work_dir, "metrics.json")) as part:
            part.write_text(json.dumps(scores, indent=2, default=str) + "\n")

    after_test_epoch = after_val_epoch
