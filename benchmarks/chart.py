"""python -m benchmarks.chart: draws the first table of docs/reference/performance.md beside it."""

import re
from pathlib import Path

_PAGE = Path("docs/reference/performance.md")
_ROW = re.compile(r"^\| (.+?) \| .+? \| \**([\d.]+)\** \| ([\d.]+) or (more|less) \|", re.MULTILINE)
_INK, _REACHED, _MISSED = "#444444", "#2b7bba", "#d9822b"


def draw() -> None:
    import matplotlib.pyplot as plt

    table = _PAGE.read_text().split("\n## ")[1]
    rows = _ROW.findall(table)[::-1]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "perdure", "font.size": 9})
    figure, axes = plt.subplots(figsize=(8.5, 0.3 * len(rows) + 0.8), layout="constrained")
    for work, measured, target, bound in rows:
        margin = (float(measured) / float(target)) ** (1 if bound == "more" else -1)
        bar = axes.barh(work, margin, height=0.6, color=_REACHED if margin >= 1 else _MISSED)
        label = f"{measured} ({'≥' if bound == 'more' else '≤'} {target})"
        axes.bar_label(bar, [label], padding=3, bbox={"fc": "white", "ec": "none", "pad": 1})
    axes.axvline(1, color=_INK, linewidth=1, linestyle="--", zorder=0)
    axes.margins(x=0.17, y=0.02)
    axes.set_xlabel("Times as good as the target. Each label gives the ratio, then the target.")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(_PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    draw()
