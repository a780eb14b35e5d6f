import json
import math
from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import fmean

from ..errors import DataError
from . import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("pred_dir", type=Path, metavar="PRED_DIR", help="the results, named like baby or babyx2")
    parser.add_argument("hr_dir", type=Path, metavar="HR_DIR", help="the originals; each needs a result")
    parser.add_argument("--scale", required=True, type=options.positive_int, metavar="N", help="1 for denoising")
    parser.add_argument("--div2k", action="store_true", help="EDSR's protocol for DIV2K: RGB, with N + 6 shaved")
    parser.add_argument("--json", action="store_true", help="print JSON, with the keys psnr and ssim")


def run(args: Namespace) -> None:
    import torch

    from ..integrations.magic.pairs import find_partners, require_pictures, size_of
    from ..ops.image_quality import Protocol
    from ..pictures import read_picture

    scale, protocol = args.scale, Protocol.for_scale(args.scale, args.div2k)
    originals = require_pictures(args.hr_dir)
    results = find_partners(originals, args.pred_dir, ["", f"x{scale}", f"_x{scale}", f"_x{scale}_SR"])
    scores = {}
    for original_path, result_path in zip(originals, results, strict=True):
        original, result = read_picture(original_path).rgb8(), read_picture(result_path).rgb8()
        height, width = (size - size % scale for size in original.shape[:2])
        if result.shape[:2] not in ((height, width), original.shape[:2]):
            raise DataError(
                f"'{result_path}' is {size_of(result)}, but '{original_path}' is {size_of(original)}, "
                f"so at ×{scale} it must be {width}×{height}. Check --scale and the folders."
            )
        pair = (torch.from_numpy(picture[:height, :width]) for picture in (result, original))
        scores[original_path.name] = protocol.score(next(pair), next(pair), original_path)
    psnr, ssim = (fmean(column) for column in zip(*scores.values(), strict=True))
    if args.json:  # JSON has no infinity, which is the PSNR of equal pictures.
        summary = {"psnr": psnr if math.isfinite(psnr) else None, "ssim": ssim}
        print(json.dumps({**summary, "pictures": len(scores), "protocol": str(protocol)}))
        return
    for name, (one_psnr, one_ssim) in scores.items():
        print(f"{name:<24} {one_psnr:6.2f}  {one_ssim:.4f}")
    print(f"×{scale}, {len(scores)} pictures: PSNR {psnr:.2f} dB, SSIM {ssim:.4f} ({protocol})")
