"""python -m benchmarks [NAME ...]"""

import sys

from benchmarks import console, idle_agents, langgraph_saver, links, pages, prolog, turns, writes  # noqa: F401
from benchmarks.measure import BENCHMARKS

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"unknown: {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")

for name in sys.argv[1:] or BENCHMARKS:
    for result in BENCHMARKS[name]():
        verdict = "ok" if result.reached else "MISSED"
        print(
            f"{result.work:<52} {result.figure:>7.2f}  {result.bound} {result.target:<5g}"
            f" {verdict:<6} ({result.detail})",
            flush=True,
        )
