"""A study's results as tables and plots."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from itertools import product
from pathlib import Path

import numpy as np

from livedot.arrays import Array
from livedot.evaluation.metrics import RMSE_UNITS
from livedot.evaluation.study import Result, mean_and_sd, select
from livedot.files.atomic import replacing
from livedot.volume import PROPERTIES

_METRICS = {"rmse": "RMSE", "dice": "Dice", "contrast_ratio": "contrast ratio"}
_DEPTH_BIN_MM = 4
_FEM = ("fem", "fem-paper")


def tables(results: Sequence[Result]) -> str:
    """Markdown: the first paper's Tables 3 and 2, and the second's comparison, as they apply."""
    methods = dict.fromkeys(result.method for result in results)
    anomalous, uniform = [], []
    for method in methods:
        for name in PROPERTIES:
            whole = select(results, method, name, None)
            label = [method, f"{name}, {RMSE_UNITS[name][1]}"]
            if counted := [result for result in whole if result.dice is not None]:
                cells = [_cell(counted, figure) for figure in _METRICS]
                seconds = f"{np.median([result.seconds for result in whole]):.3g}"
                anomalous.append([*label, len(counted), *cells, _cell(whole, "crosstalk"), seconds])
            even = [r for r in results if r.uniform_error is not None]
            even = [r for r in even if (r.method, r.name) == (method, name)]
            for tokens, few in (("1-5", True), ("more", False)):
                if chosen := [result for result in even if (result.tokens <= 5) == few]:
                    cells = [_cell(chosen, "rmse"), _cell(chosen, "uniform_error", 100)]
                    uniform.append([*label, tokens, len(chosen), *cells])
    header = ["method", "property", "scans", *_METRICS.values(), "crosstalk", "median s"]
    parts = [
        _table("Whole scans with an anomaly, as mean ± sd", header, anomalous),
        _table("Uniform tissue", ["method", "property", "tokens", "images", "RMSE", "%"], uniform),
        _against_fem(results),
    ]
    return "\n".join(filter(None, parts))


def write(results: Sequence[Result], folder: Path) -> Path:
    """Write report.md, its two plots and results.csv. Returns the report's path."""
    counted = [r for r in results if r.depth_mm is not None]
    whole = [result for result in counted if result.first_tokens is None]
    longest = max(result.tokens for result in results)
    text = (
        f"# Evaluation\n\n{tables(results)}\n"
        "Scans with an anomaly, against the number of tokens read. Bars are standard errors.\n\n"
        "![](tokens.png)\n\nWhole scans, against the depth of the anomaly's centre.\n\n"
        "![](depth.png)\n"
    )
    files = {
        "tokens.png": _plot(counted, lambda r: r.first_tokens or longest, "tokens"),
        "depth.png": _plot(whole, _depth_bin, "depth, mm"),
        "results.csv": _csv(results),
        "report.md": text.encode(),
    }
    for name, content in files.items():
        with replacing(folder / name) as file:
            file.write(content)
    return folder / "report.md"


def _against_fem(results: Sequence[Result]) -> str:
    """The second paper's comparison: each other method against each FEM, scan by scan."""
    methods, rows = dict.fromkeys(result.method for result in results), []
    for method, fem, name in product(methods, methods, PROPERTIES):
        ours, theirs = (
            [r for r in select(results, which, name, None) if r.dice is not None]
            for which in (method, fem)
        )
        if method in _FEM or fem not in _FEM or not ours:
            continue
        rmse, dice, contrast, seconds = (
            np.array([[getattr(r, figure) for r in side] for side in (ours, theirs)])
            for figure in (*_METRICS, "seconds")
        )
        rows.append(
            [
                *(method, fem, name, len(ours)),
                f"{rmse[0].mean() / rmse[1].mean() - 1:+.0%}",
                f"{np.mean(rmse[0] < rmse[1]):.0%}",
                *map(_difference, (dice, contrast)),
                f"{np.median(seconds[1] / seconds[0]):.3g}×",
            ]
        )
    header = ["method", "against", "property", "scans", "RMSE", "scans with less"]
    title = "Against the FEM on the same scans, with differences as mean ± standard error"
    return _table(title, [*header, "Dice", "contrast ratio", "speed"], rows)


def _difference(pairs: Array) -> str:
    each = pairs[0] - pairs[1]
    return f"{each.mean():+.3f} ± {each.std() / np.sqrt(len(each)):.3f}"


def _cell(results: Sequence[Result], figure: str, factor: float = 1) -> str:
    mean, sd, count = mean_and_sd(results, figure)
    return f"{factor * mean:.3f} ± {factor * sd:.3f}" if count else "-"


def _table(title: str, header: list[str], rows: Sequence[Sequence[object]]) -> str:
    if not rows:
        return ""
    lines = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    body = ("| " + " | ".join(map(str.ljust, line, widths)) + " |\n" for line in lines)
    return f"{title}:\n\n{''.join(body)}"


def _depth_bin(result: Result) -> float:
    assert result.depth_mm is not None
    return (result.depth_mm // _DEPTH_BIN_MM + 0.5) * _DEPTH_BIN_MM


def _plot(results: Sequence[Result], place: Callable[[Result], float], label: str) -> bytes:
    from matplotlib.figure import Figure

    shown = _METRICS | {"crosstalk": "crosstalk"}
    figure = Figure(figsize=(14, 6), layout="constrained")
    grid = figure.subplots(len(PROPERTIES), len(shown), sharex=True)
    for name, row in zip(PROPERTIES, grid, strict=True):
        for (metric, title), axes in zip(shown.items(), row, strict=True):
            for method in dict.fromkeys(result.method for result in results):
                groups: dict[float, list[Result]] = {}
                for result in results:
                    applies = (result.dice is None) == (metric == "crosstalk")
                    if applies and (result.method, result.name) == (method, name):
                        groups.setdefault(place(result), []).append(result)
                at = sorted(groups)
                mean, sd, n = np.reshape([mean_and_sd(groups[x], metric) for x in at], (-1, 3)).T
                axes.errorbar(at, mean, sd / np.sqrt(n), marker="o", capsize=2, label=method)
            unit = f", {RMSE_UNITS[name][1]}" if metric == "rmse" else ""
            axes.set(xlabel=label, ylabel=f"{name} {title}{unit}")
            axes.grid(alpha=0.3)
    if results:
        grid[0, 0].legend()
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()


def _csv(results: Sequence[Result]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, [item.name for item in fields(Result)])
    writer.writeheader()
    # As a path, a scan's name cannot be taken for a formula by a spreadsheet.
    writer.writerows(asdict(result) | {"scan": f"./{result.scan}.csv"} for result in results)
    return text.getvalue().encode()
