"""python -m tests.benchmarks [FAMILY ...] [--device cuda] [--bf16] [--wide]"""

import platform
import re
from argparse import ArgumentParser
from pathlib import Path

import torch

from .harness import FAMILIES, Bench, in_fresh_process, print_rows

parser = ArgumentParser(description="Prints each speed and memory ratio to its baseline, as a Markdown table.")
parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"{', '.join(FAMILIES)} (the default), or commands")
parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
parser.add_argument("--bf16", action="store_true")
parser.add_argument("--wide", action="store_true", help="also other variants, and tiny, odd, huge and changing sizes")
parser.add_argument("--repeats", type=int, default=5)
parser.add_argument("--one-process", action="store_true", help="later families then find the heap already grown")
args = parser.parse_args()

if args.device == "cuda":
    hardware = torch.cuda.get_device_name()
else:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    hardware = f"{name[1] if name else platform.processor()}, {torch.get_num_threads()} threads"
print(f"{hardware}, PyTorch {torch.__version__}, {'bf16' if args.bf16 else 'float32'}\n")
print("| Work | Baseline | Ours | Ratio | Must | Goal |\n| --- | --- | --- | --- | --- | --- |", flush=True)
for family in args.families or FAMILIES:
    bench = Bench(args.device, args.bf16, args.repeats, args.wide)
    if args.one_process:
        print_rows(family, bench)
    else:
        in_fresh_process(print_rows, family, bench)
