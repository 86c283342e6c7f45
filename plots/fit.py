"""How well a fitted model matches the records."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..base.report import printable
from ..fieldwork.fitting.group_models import LEVEL, GroupFit
from ..fieldwork.fitting.report import Fit
from ..fieldwork.fitting.warning_models import DESCRIPTIONS
from .canvas import BLUE, GREY, ORANGE, draw, panels

_MOST_GROUPS = 8
_MOST_COLUMNS = 12


@draw.register
def _fit(fit: Fit, figure: Figure) -> None:
    (_draw_warnings if fit.groups else _draw_score)(fit, figure)


def _draw_score(fit: Fit, figure: Figure) -> None:
    calibration, influence = panels(figure, 1, 2)
    tenths = fit.calibration()
    top = 1.08 * max(*tenths["predicted"], *tenths["observed"])
    calibration.plot([0, top], [0, top], "--", color=GREY, label="a perfect match")
    calibration.plot(tenths["predicted"], tenths["observed"], "o", label="a tenth of the rows")
    calibration.set(title="Failure by the horizon, held out", xlim=(0, top), ylim=(0, top))
    calibration.set(xlabel="predicted", ylabel="observed")
    calibration.legend(frameon=False)
    for axis in (calibration.xaxis, calibration.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")

    table = {name: list(cells)[:_MOST_COLUMNS] for name, cells in fit.influence().items()}
    influence.barh([printable(name) for name in table["column"]], table["influence"], color=BLUE)
    influence.set(title="What moves the score", xlabel="standard deviation of log-odds")
    influence.invert_yaxis()


def _draw_warnings(fit: Fit, figure: Figure) -> None:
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
        if group.rate_intervals is not None:
            label = f"{LEVEL:.0%} interval of the chosen model"
            ax.fill_between(
                steps, *group.rate_intervals[:, rate], color=BLUE, alpha=0.18, lw=0, label=label
            )
        ax.set_ylim(0, 1.08 * ax.dataLim.y1)
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
