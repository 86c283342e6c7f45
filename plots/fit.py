"""Observed against fitted failure and signal rates, by step."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..fieldwork.fitting.estimates import LEVEL, GroupFit
from ..fieldwork.fitting.report import DESCRIPTIONS, Fit
from .canvas import BLUE, ORANGE, draw, panels

_MOST_GROUPS = 8


@draw.register
def _fit(fit: Fit, figure: Figure) -> None:
    shown = sorted(fit.groups, key=lambda group: -group.tally.people)[:_MOST_GROUPS]
    shown.sort(key=fit.groups.index)
    if len(shown) > 1:
        figure.set_figheight(max(figure.get_figheight(), 1 + 1.7 * len(shown)))
    axes = panels(figure, len(shown), 2)
    for at, group in enumerate(shown):
        _draw_group(group, axes[2 * at : 2 * at + 2])
        axes[2 * at].set_ylabel(group.name if fit.grouped else "share of those at the step")
    for top, bottom, title in zip(axes[:2], axes[-2:], ("Failures", "Warnings"), strict=True):
        top.set_title(title)
        bottom.set_xlabel("step")
    if len(shown) < len(fit.groups):
        figure.suptitle(f"The {len(shown)} largest of {len(fit.groups)} groups")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )


def _draw_group(group: GroupFit, axes: list[Any]) -> None:
    observed = group.observed
    steps = np.arange(1, observed.shape[1] + 1)
    styles = {group.paper_model: (ORANGE, "--"), group.model: (BLUE, "-")}
    curves = {model: group.expected(model) for model in styles}
    for rate, ax in enumerate(axes):
        size = 4.5 if len(steps) <= 30 else 2
        ax.plot(steps, observed[rate], "o", color="black", ms=size, zorder=3, label="observed")
        for model, (colour, line) in styles.items():
            ax.plot(steps, curves[model][rate], line, color=colour, label=DESCRIPTIONS[model])
        if group.bands is not None:
            label = f"{LEVEL:.0%} interval of the chosen model"
            ax.fill_between(steps, *group.bands[:, rate], color=BLUE, alpha=0.18, lw=0, label=label)
        ax.set_ylim(0, 1.08 * ax.dataLim.y1)
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
