import numpy as np
import pytest

from forestall.instances.files import BUNDLED
from forestall.instances.synthetic_panel import synthetic_marks, synthetic_panel
from forestall.models.over_time.priors import BetaPrior
from forestall.models.over_time.signal import Signal
from forestall.tables.files import read_table


@pytest.mark.parametrize(("name", "seed"), [("term-records", 1), ("next-term-records", 2)])
def test_the_bundled_cohorts_come_from_the_generator(name, seed):
    assert read_table(BUNDLED / f"{name}.csv") == synthetic_panel(relapse=0.2, seed=seed)


@pytest.mark.parametrize(("name", "seed"), [("term-marks", 1), ("next-term-marks", 2)])
def test_the_bundled_marks_come_from_the_generator(name, seed):
    assert read_table(BUNDLED / f"{name}.csv") == synthetic_marks(seed=seed)


@pytest.mark.parametrize("relapse", [0, 1])
def test_rates_match_the_beta_model(relapse):
    size, prior = 100_000, BetaPrior(0.3, 1.2)
    table = synthetic_panel(
        size, 3, prior=prior, signal=Signal(noise=0.1), relapse=relapse, censoring=0.25
    )
    step = table.numbers("step").astype(int) - 1
    people = np.bincount(step)
    risk = 0.3 / (1.5 + np.arange(3) * (1 - relapse))  # the survivors' mean
    assert np.bincount(step, table.numbers("failed")) / people == pytest.approx(risk, abs=0.006)
    warned = np.bincount(step, table.numbers("signal")) / people
    assert warned == pytest.approx(0.1 + 0.8 * risk, abs=0.006)
    assert people[1:] / people[:-1] == pytest.approx(0.75 * (1 - risk[:-1]), abs=0.006)
