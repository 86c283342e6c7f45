"""A benchmark: a performance profile for each problem, and time against size for each series."""

import math
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from ..studies.bench.report import Benchmark, JudgedRun
from .canvas import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, draw, label_counts, panels

Styles = dict[str, dict[str, Any]]


@draw.register
def _(benchmark: Benchmark, figure: Figure) -> None:
    problems, series, styles = list(benchmark.by_solver()), _series(benchmark), _styles(benchmark)
    count = len(problems) + len(series)
    columns = min(math.ceil(math.sqrt(count)), 4)
    rows = math.ceil(count / columns)
    figure.set_size_inches(max(7, 3.4 * columns), max(4.2, 2.7 * rows + 0.9))
    axes = iter(panels(figure, rows, columns))
    for problem in problems:
        _draw_profile(next(axes), benchmark, problem, styles)
    for runs in series:
        _draw_scaling(next(axes), runs, benchmark, styles)
    for spare in axes:
        spare.remove()
    handles = [Line2D([], [], **style) for style in styles.values()]
    names = list(styles)
    if any(_is_miss(row) for runs in series for row in runs):
        handles.append(Line2D([], [], color="black", marker="x", linestyle="none"))
        names.append("not solved")
    across = max(1, min(len(names), 30 * max(columns, 2) // (max(map(len, names)) + 4)))
    figure.legend(handles, names, loc="outside lower center", ncols=across, frameon=False)
    figure.suptitle(benchmark.title, fontsize="medium")


def _styles(benchmark: Benchmark) -> Styles:
    """One look for each solver in every panel. Dashes let lines that coincide show through."""
    looks = zip(
        dict.fromkeys(row.solver for row in benchmark.rows),
        cycle([BLUE, ORANGE, GREEN, RED, PURPLE, GREY, "black"]),
        cycle(["-", "--", "-.", ":"]),
        cycle("os^Dv"),
    )
    return {n: {"color": c, "linestyle": s, "marker": m, "markersize": 4} for n, c, s, m in looks}


def _series(benchmark: Benchmark) -> list[list[JudgedRun]]:
    """The runs of each series that has more than one size."""
    found: dict[tuple[str, str], list[JudgedRun]] = {}
    for row in sorted(benchmark.rows, key=lambda row: row.entry.size):
        found.setdefault((row.entry.problem, row.entry.series), []).append(row)
    order = dict.fromkeys((row.entry.problem, row.entry.series) for row in benchmark.rows)
    return [found[key] for key in order if found[key][0].entry.size < found[key][-1].entry.size]


def _draw_profile(ax: Any, benchmark: Benchmark, problem: str, styles: Styles) -> None:
    profile = benchmark.profile(problem)
    reached = {solver: np.sort(ratios[np.isfinite(ratios)]) for solver, ratios in profile.items()}
    end = 2 * max(ratios.max(initial=1) for ratios in reached.values())
    for solver, ratios in reached.items():
        shares = np.array([0, *range(1, len(ratios) + 1), len(ratios)]) / len(profile[solver])
        ax.step([1, *ratios, end], shares, where="post", **styles[solver], markevery=[-1])
    ax.set(xscale="log", ylim=(-0.03, 1.03), ylabel="share solved")
    ax.set_xlabel("within this factor of the fastest")
    label_counts(ax.xaxis)
    ax.set_title(f"profile: {problem}", fontsize="medium", loc="left")


def _draw_scaling(ax: Any, rows: list[JudgedRun], benchmark: Benchmark, styles: Styles) -> None:
    limit = benchmark.limits.seconds
    for solver, style in styles.items():
        solved = [row for row in rows if row.solver == solver and row.solved]
        ax.plot([row.entry.size for row in solved], list(map(benchmark.seconds, solved)), **style)
        missed = [row.entry.size for row in rows if row.solver == solver and _is_miss(row)]
        ax.plot(missed, [limit] * len(missed), "x", color=style["color"])
    if not any(row.solved or _is_miss(row) for row in rows):
        ax.set_ylim(limit / 1000, limit)
    sizes = sorted({row.entry.size for row in rows})
    ax.set_xlim(sizes[0] / 1.2, sizes[-1] * 1.2)
    unit = "CPU seconds" if benchmark.clock == "cpu" else "seconds"
    ax.set(xscale="log", yscale="log", xlabel=rows[0].entry.unit, ylabel=unit)
    if len(sizes) <= 5:
        ax.set_xticks(sizes, [f"{size:,}" for size in sizes], fontsize="small")
        ax.xaxis.set_minor_locator(NullLocator())
    ax.set_title(f"scaling: {rows[0].entry.series}", fontsize="medium", loc="left")


def _is_miss(row: JudgedRun) -> bool:
    return not row.solved and row.verdict.outcome != "refused"
