import numpy as np
import pytest

from forestall.instances.files import load, save
from forestall.instances.synthetic_people import synthetic_people
from forestall.solvers import check


def test_the_bundled_table_is_the_generators():
    bundled, made = load("outreach").table, synthetic_people()
    assert bundled.names == made.names
    for name in ("id", "risk", "cost", "eligible"):
        assert np.array_equal(bundled.numbers(name), made.numbers(name))
    for name in ("region", "age"):
        assert np.array_equal(bundled.texts(name), made.texts(name))
    assert synthetic_people(seed=1) != made


@pytest.mark.parametrize("name", ["outreach", "outreach-fair", "outreach-costs"])
def test_both_solvers_agree_on_each_bundled_instance_and_it_can_be_saved(name, tmp_path):
    problem = load(name)
    assert check(problem).agree is True
    save(problem, tmp_path / "copy.toml")
    assert load(tmp_path / "copy.toml") == problem
