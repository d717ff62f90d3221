"""python -m tests.bench [NAME...]: each bench_NAME.py here has measure(lab), which yields figures."""

import importlib
import sys
from pathlib import Path

from tests.lab.lab import Lab
from tests.lab.shell import lock, private_name, say

NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))

if unknown := set(sys.argv[1:]) - set(NAMES):
    raise SystemExit(f"There is no benchmark {', '.join(sorted(unknown))}. Choose from {', '.join(NAMES)}.")
with lock("bench"):
    for name in sys.argv[1:] or NAMES:
        say(f"Benchmark: {name}")
        with Lab(private_name(f"bench-{name}")) as lab:
            for figure in importlib.import_module(f"tests.bench.bench_{name}").measure(lab):
                print(figure, flush=True)
