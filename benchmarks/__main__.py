"""python -m benchmarks [NAME ...]"""

import importlib
import pkgutil
import sys

import benchmarks
from benchmarks.measure import BENCHMARKS

for module in pkgutil.iter_modules(benchmarks.__path__):
    if module.name != "__main__":
        importlib.import_module(f"benchmarks.{module.name}")

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"unknown: {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")

# The ten minutes of `steady` come last.
for name in sys.argv[1:] or sorted(BENCHMARKS, key="steady".__eq__):
    for result in BENCHMARKS[name]():
        verdict = "ok" if result.reached else "MISSED"
        print(
            f"{result.work:<56} {result.figure:>7.2f}  {result.bound} {result.target:<5g}"
            f" {verdict:<6} ({result.detail})",
            flush=True,
        )
