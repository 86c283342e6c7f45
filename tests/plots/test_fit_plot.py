import pandas as pd
import pytest

from forestall.fieldwork.fitting.fit import fit
from forestall.fieldwork.panel import Panel
from forestall.instances.synthetic_panel import synthetic_panel
from forestall.plots import plot


def test_the_plot_shows_the_reported_rates():
    fitted = fit(synthetic_panel(relapse=0.3), model="rates", bootstrap=40)
    table = fitted.columns()
    for ax, rate in zip(plot(fitted).axes, ("failure", "signal"), strict=True):
        observed, _paper, chosen = (line.get_ydata() for line in ax.lines)
        assert observed == pytest.approx(table[f"{rate}_observed"])
        assert chosen == pytest.approx(table[f"{rate}_fitted"])
        assert len(ax.collections) == 1


def test_each_group_has_a_row():
    records = pd.DataFrame(dict(synthetic_panel().columns)).eval("site = id % 3")
    figure = plot(fit(Panel.of(records, group="site"), bootstrap=0))
    assert [ax.get_ylabel() for ax in figure.axes[::2]] == ["0", "1", "2"]
