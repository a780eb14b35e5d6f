"""The papers' PSNR and SSIM. mmagic's own score the output without rounding it."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from mmagic.evaluation.metrics.base_sample_wise_metric import BaseSampleWiseMetric
from mmengine.logging import print_log
from torch import Tensor


class RestorationMetric(BaseSampleWiseMetric):
    """Takes its protocol from the `RestorationDataset`. For denoising, it scores the noisy input too."""

    metric = "PSNR"
    default_prefix = ""

    def prepare(self, module: Any, dataloader: Any) -> None:
        super().prepare(module, dataloader)
        dataset = dataloader.dataset
        self.protocol = dataset.source.protocol(dataset.scale)
        self.scores_input = dataset.scale == 1
        task = f"σ={dataset.noise_sigma}" if self.scores_input else f"×{dataset.scale}"
        self.title = f"{dataset.source.name} {task}"
        self.method = f"run {module.inference}; {self.protocol}" if hasattr(module, "inference") else self.protocol

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            original, name = _rgb(sample["gt_img"]), sample["gt_path"]
            psnr, ssim = self.protocol.score(_rgb(sample["output"]["pred_img"]), original, name)
            self.results.append({"PSNR": psnr, "SSIM": ssim})
            if self.scores_input:
                self.results[-1]["input_PSNR"] = self.protocol.score(_rgb(sample["input"]), original, name)[0]

    def compute_metrics(self, results: list[dict[str, float]]) -> dict[str, float]:
        scores = {key: fmean(result[key] for result in results) for key in results[0]}
        figures = f"PSNR {scores['PSNR']:.2f} dB, SSIM {scores['SSIM']:.4f}"
        print_log(f"{self.title}, {len(results)} pictures: {figures} ({self.method})", "current")
        return scores


def _rgb(bgr: Tensor) -> Tensor:
    """mmagic's data preprocessor hands all pictures on as (3, H, W) in BGR."""
    return bgr.flip(0).permute(1, 2, 0)
